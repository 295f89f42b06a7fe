"""Times each verb of the command on a report, on a job of its copies and on made-up traces. It needs no GPU."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import show_time


def write_trace(path: Path, calls: int) -> None:
    """Blocks of 256 B to 16 MiB, of which a few hundred are alive, freed in any order."""
    chance = random.Random(1)
    live: list[tuple[int, int]] = []
    with path.open("w") as trace:
        trace.write("time_ns,tid,device,call,address,bytes\n")
        for index in range(calls):
            if len(live) > chance.randrange(400):
                call, (address, size) = "cudaFree", live.pop(chance.randrange(len(live)))
            else:
                call, address, size = "cudaMalloc", (index + 1) << 24, 1 << chance.randrange(8, 25)
                live.append((address, size))
            trace.write(f"{900 * index},1,0,{call},{address:#x},{size}\n")


def write_job(directory: Path, report: Path, ranks: int) -> None:
    directory.mkdir()
    content = json.loads(report.read_text())
    for rank in range(ranks):
        content["process"]["pid"] = 1000 + rank
        (directory / f"{rank}.json").write_text(json.dumps(content))


def print_row(corral: Path, verb: str, name: str, *inputs: Path) -> None:
    start = time.perf_counter_ns()
    process = subprocess.Popen([corral, *verb.split(), *inputs], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{verb} failed on {name}")
    elapsed = show_time(time.perf_counter_ns() - start)
    print(f"| `{verb}` | {name} | {elapsed} | {usage.ru_maxrss >> 10} MiB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--corral", type=Path, default=Path("build/cli/corral"))
    parser.add_argument("--ranks", type=int, default=1000)
    parser.add_argument("--calls", type=int, default=10_000_000)
    options = parser.parse_args()
    corral, report = options.corral, options.report
    print("| Verb | Input | Elapsed | Memory |\n|---|---|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        job, trace = Path(scratch, "job"), Path(scratch, "trace.csv")
        write_job(job, report, options.ranks)
        for name, source in ("A report", report), (f"{options.ranks:,} ranks", job):
            for verb in "summary", "check", "html -o -", "top --once", "export -f prometheus":
                print_row(corral, verb, name, source)
            print_row(corral, "diff", name, source, source)
        for form in "pytorch", "perfetto", "folded":
            print_row(corral, f"export -f {form}", "A report", report)
        for calls in options.calls // 100, options.calls:
            write_trace(trace, calls)
            for verb in "export -f pytorch", "export -f perfetto", "export -f rmm", "replay", "replay --max-idle auto":
                print_row(corral, verb, f"{calls:,} calls", trace)


if __name__ == "__main__":
    main()
