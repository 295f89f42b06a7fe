"""Runs every contender on this machine's GPU and prints the tables of docs/performance.md."""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

MIB = 1 << 20
JOBS = Path(__file__).with_name("jobs.py")
Samples = dict[str, dict[str, list[float]]]


@dataclass
class Contender:
    name: str
    groups: str = ""
    allocator: str = "plain"
    variables: dict[str, str] = field(default_factory=dict)
    cached: bool = False

    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}


def new_samples() -> Samples:
    return defaultdict(lambda: defaultdict(list))


def show_time(nanoseconds: float) -> str:
    for unit, size in (("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.4g} {unit}"
    return f"{nanoseconds:.0f} ns"


def print_table(title: str, samples: Samples,
                summarise: Callable[[list[float]], float] = statistics.median) -> None:
    columns = list(dict.fromkeys(name for row in samples.values() for name in row))
    print(f"\n| {title} | " + " | ".join(columns) + " |\n|---|" + "---:|" * len(columns))
    for work, row in samples.items():
        cells = [show_time(summarise(row[name])) if name in row else "" for name in columns]
        print(f"| {work} | " + " | ".join(cells) + " |", flush=True)


class Benchmark:
    def __init__(self, build: Path, rounds: int) -> None:
        self.programs = build / "tests/bench"
        self.rounds = rounds
        self.sync = {"LD_PRELOAD": str(build / "shim/libcorral.so")}
        self.fence = {**self.sync, "CORRAL_FREE": "fence"}
        self.bare = {"LD_PRELOAD": str(self.programs / "libbare_cache.so")}

    def measure(self, program: str, contenders: list[Contender], samples: Samples) -> Samples:
        for _ in range(self.rounds):
            for contender in contenders:
                command = [str(self.programs / program), contender.allocator, *contender.groups.split()]
                for line in subprocess.check_output(command, env=contender.environment(), text=True).splitlines():
                    work, value = line.split("\t")
                    samples[work][contender.name].append(float(value))
        return samples

    def calls(self) -> None:
        print_table("Calls", self.measure("calls", [
            Contender("driver", "pairs other pinned driver"),
            Contender("`cudaMallocAsync`", "pairs threads few-holes", "async"),
            Contender("CUB", "pairs threads few-holes", "cub"),
            Contender("RMM", "pairs threads few-holes", "rmm"),
            Contender("bare cache", "pairs threads", variables=self.bare),
            Contender("corral", "pairs threads holes other", variables=self.sync),
            Contender("corral", "pinned", variables={**self.sync, "CORRAL_POOL_HOST": "on"}),
            Contender("corral, `fence`", "pairs threads holes", variables=self.fence),
        ], new_samples()), min)

    def freshness(self) -> None:
        print_table("Keeping the report fresh", self.measure("calls", [
            Contender("at exit only", "busy", variables={**self.sync, "CORRAL_REPORT_SECONDS": "0"}),
            Contender("every second", "busy", variables=self.sync),
        ], new_samples()), min)

    def start(self) -> None:
        samples = new_samples()
        for work, command, runs in (("`true`", ["/bin/true"], 200),
                                    ("a CUDA program", [str(self.programs / "calls"), "plain"], 5)):
            for _ in range(runs * self.rounds):
                for contender in (Contender("alone"), Contender("corral", variables=self.sync)):
                    environment = contender.environment()
                    start = time.perf_counter_ns()
                    subprocess.run(command, env=environment, check=True)
                    samples[work][contender.name].append(time.perf_counter_ns() - start)
        print_table("Start to exit", samples)

    def start_job(self, job: str, contender: Contender) -> "subprocess.Popen[str]":
        return subprocess.Popen([sys.executable, str(JOBS), job, "" if contender.cached else "uncached"], text=True,
                                env=contender.environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def jobs(self) -> None:
        pools = [Contender("driver"), Contender("bare cache", variables=self.bare),
                 Contender("corral", variables=self.sync), Contender("corral, `fence`", variables=self.fence)]
        own = [Contender("own cache", cached=True), Contender("own cache, corral", variables=self.sync, cached=True)]
        samples = new_samples()
        # The bare cache would fill the GPU with the transformer's many sizes.
        for job, work, contenders in (("resnet", "ResNet-50 step", pools + own),
                                      ("transformer", "Transformer step", pools[:1] + pools[2:] + own),
                                      ("stencil", "CuPy stencil step", pools + own)):
            running = [self.start_job(job, contender) for contender in contenders]
            for process in running:
                exchange(process, "")
            for _ in range(7 * self.rounds):
                for contender, process in zip(contenders, running):
                    samples[work][contender.name].append(float(exchange(process, "2\n")))
            for process in running:
                process.communicate()
        print_table("Jobs", self.measure("thrust_loop", pools, samples))

    def memory(self) -> None:
        running = {}
        for job in ("resnet", "transformer", "stencil", "thrust"):
            for mode, variables in (("sync", self.sync), ("fence", self.fence)):
                name = f"{job}-{mode}"
                traced = Contender(name, variables={**variables, "CORRAL_TRACE": f"{name}.trace",
                                                    "CORRAL_REPORT": f"{name}.json"})
                running[name] = self.start_job(job, traced) if job != "thrust" else subprocess.Popen(
                    [str(self.programs / "thrust_loop")], env=traced.environment(), text=True, stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE)
        print("\n| Peak device memory | driver | corral | ratio | misses | allocations |\n|---|" + "---:|" * 5)
        for name, process in running.items():
            process.communicate("30\n")
            device = json.loads(Path(f"{name}.json").read_text())["devices"][0]
            reserved = device["stats"]["reserved_bytes"]["all"]["peak"]
            own = drivers_peak(Path(f"{name}.trace"))
            print(f"| {name} | {own / MIB:.0f} MiB | {reserved / MIB:.0f} MiB | {reserved / own:.2f} | "
                  f"{device['health']['misses']} | {device['health']['gets']} |", flush=True)


def exchange(process: "subprocess.Popen[str]", request: str) -> str:
    assert process.stdin and process.stdout
    process.stdin.write(request)
    process.stdin.flush()
    answer: str = process.stdout.readline()
    if not answer:
        sys.exit(f"{process.args!r} ended early")
    return answer


def drivers_peak(trace: Path) -> int:
    """The least that the driver could hold: sizes up to 1 MiB take steps of 512 bytes, and larger ones 2 MiB."""
    live: dict[str, int] = {}
    held = peak = 0
    for record in csv.DictReader(line for line in trace.read_text().splitlines() if not line.startswith("#")):
        if record["call"] in ("cudaMalloc", "cudaMallocPitch"):
            size = int(record["bytes"])
            live[record["address"]] = size + -size % (512 if size <= MIB else 2 * MIB)
            held += live[record["address"]]
            peak = max(peak, held)
        elif record["call"] in ("cudaFree", "cudaFreeAsync", "contextDestroy"):
            held -= live.pop(record["address"], 0)
    return peak


def main() -> None:
    tables = ["calls", "jobs", "memory", "freshness", "start"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)} (default: all)")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=3, help="how often each measurement is repeated")
    parser.add_argument("--keep", type=Path, help="a directory to leave the traces and reports in")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"no table is called {unknown.pop()}")

    benchmark = Benchmark(options.build.resolve(), options.rounds)
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(options.keep or scratch)
        for table in options.tables or tables:
            getattr(benchmark, table)()


if __name__ == "__main__":
    main()
