"""Runs every contender on this machine's GPU and prints the tables of the manual."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from planted import print_planted_bugs
from spilling import print_spilling
from tables import Samples, new_samples, print_differences, print_ratios, print_times, show_time
from turns import Contender, take_turns

MIB = 1 << 20
JOBS = Path(__file__).resolve().with_name("jobs.py")
Variables = dict[str, str]

DRIVER, BARE, SYNC, FENCE = "driver", "bare cache", "corral", "corral, `fence`"
BARE_BY_EVENT, DRIVER_AGAIN = "bare cache, by event", "driver again"
ASYNC, WAIT, KEPT = "`cudaMallocAsync`", "`cuCtxSynchronize`", "kept"
OWN, OWN_UNDER_CORRAL, OWN_AGAIN = "own cache", "own cache, corral", "own cache again"
WIDE = "`fence`, `CORRAL_MAX_SPLIT=1GiB`"


class Benchmark:
    def __init__(self, build: Path, rounds: int) -> None:
        self.build = build
        self.programs = build / "tests/bench"
        self.corral = build / "cli/corral"
        self.rounds = rounds
        self.sync = {"LD_PRELOAD": str(build / "shim/libcorral.so")}
        self.fence = {**self.sync, "CORRAL_FREE": "fence"}
        bare = {"LD_PRELOAD": str(self.programs / "libbare_cache.so")}
        self.preloads: dict[str, Variables] = {DRIVER: {}, BARE: bare, BARE_BY_EVENT: {**bare, "BARE_CACHE_EVENT": "1"},
                                               SYNC: self.sync, FENCE: self.fence}

    def caller(self, name: str, *arguments: str, variables: Variables | None = None) -> Contender:
        allocator = {ASYNC: "async", "CUB": "cub", "RMM": "rmm", WAIT: "wait"}.get(name, "plain")
        return Contender(name, [str(self.programs / "calls"), allocator, *arguments],
                         self.preloads.get(name, {}) if variables is None else variables)

    def measure(self, samples: Samples, contenders: list[Contender], one_core: bool = True) -> Samples:
        """Each round has new processes, since one differs from the next by where its memory happens to lie."""
        for _ in range(self.rounds):
            take_turns(contenders, samples, one_core)
        return samples

    def calls(self) -> None:
        pools = [ASYNC, "CUB", "RMM", BARE, SYNC, FENCE]
        samples = self.measure(new_samples(), [self.caller(name, "pairs") for name in [DRIVER, *pools]])
        self.measure(samples, [self.caller(name, "threads") for name in [*pools, WAIT]], one_core=False)
        print_times("Calls", samples)
        print_ratios(samples, [(DRIVER, SYNC), (SYNC, BARE), (SYNC, ASYNC), (SYNC, WAIT), (FENCE, ASYNC),
                               (FENCE, "RMM")])

    def kinds(self) -> None:
        program = str(self.programs / "kinds")
        samples = self.measure(new_samples(), [Contender(DRIVER, [program], {}), Contender(KEPT, [program, "kept"], {}),
                                               Contender(SYNC, [program], self.sync)])
        print_times("Other kinds", samples)
        print_ratios(samples, [(DRIVER, SYNC), (SYNC, KEPT)])

    def thrash(self) -> None:
        samples = new_samples()
        for work in ("growing", "full"):
            self.measure(samples, [self.caller(name, work) for name in (DRIVER, DRIVER_AGAIN, SYNC, FENCE)])
        print_times("Without reuse", samples)
        print_ratios(samples, [(SYNC, DRIVER), (FENCE, DRIVER), (DRIVER_AGAIN, DRIVER)])

    def holes(self) -> None:
        samples = new_samples()
        for pool in (ASYNC, "CUB", "RMM", SYNC, FENCE):
            # Some of the others would take minutes to make the most holes.
            callers = [self.caller(pool, "holes", str(count))._replace(name=f"{count:,} holes")
                       for count in ((0, 16384, 163840) if pool in (SYNC, FENCE) else (0, 16384))]
            for row in self.measure(new_samples(), callers).values():
                samples[pool] = row
        print_times("Pair, 1 KiB", samples)
        print_ratios(samples, [("16,384 holes", "0 holes"), ("163,840 holes", "0 holes")])

    def hooks(self) -> None:
        samples = self.measure(new_samples(), [self.caller(name, "other") for name in (DRIVER, DRIVER_AGAIN, SYNC)])
        print_times("Other calls", self.measure(samples, [self.caller(DRIVER, "driver")]))
        print_differences(samples, [(SYNC, DRIVER), (DRIVER_AGAIN, DRIVER)])

    def freshness(self) -> None:
        print_times("Keeping the report fresh", self.measure(new_samples(), [
            self.caller("at exit only", "busy", variables={**self.sync, "CORRAL_REPORT_SECONDS": "0"}),
            self.caller("every second", "busy", variables=self.sync),
        ], one_core=False))

    def start(self) -> None:
        """libgcc_s is the one library that corral brings along, and shows what loading any small one costs."""
        both: dict[str, Variables] = {"alone": {}, SYNC: self.sync}
        samples = new_samples()
        for work, command, runs, preloads in (
                ("`true`", ["/bin/true"], 200, {**both, "libgcc_s": {"LD_PRELOAD": "libgcc_s.so.1"}}),
                ("a CUDA program", self.caller(DRIVER).command, 16, both)):
            order = list(preloads)
            for turn in range(runs * self.rounds):
                for name in order:
                    start = time.perf_counter_ns()
                    subprocess.run(command, env=os.environ | preloads[name], check=True, stdin=subprocess.DEVNULL,
                                   stdout=subprocess.DEVNULL)
                    samples[work][name][turn] = time.perf_counter_ns() - start
                random.shuffle(order)
        print_times("Start to exit", samples)
        print_differences(samples, [("libgcc_s", "alone"), (SYNC, "alone")])

    def job(self, job: str, turns: int, *options: str) -> list[str]:
        if job == "thrust":
            return [str(self.programs / "thrust_loop")]
        return [sys.executable, str(JOBS), job, str(turns), *options]

    def jobs(self) -> None:
        """The own cache runs twice, to show how far processes differ for no reason."""
        samples = new_samples()
        for job, turns in (("resnet", 30), ("stencil", 60)):
            self.measure(samples, self.framework_contenders(job, turns))
        # The transformer keeps the GPU busy, so one round is steady. Its many sizes would fill the bare cache.
        contenders = self.framework_contenders("transformer", 48)
        left_out = (BARE, BARE_BY_EVENT, OWN_AGAIN)
        take_turns([one for one in contenders if one.name not in left_out], samples, one_core=True)
        stretches = self.job("transformer", 12, "stretches")
        take_turns([Contender(OWN, stretches, {}), Contender(FENCE, [*stretches, "uncached"], self.fence),
                    Contender(WIDE, [*stretches, "uncached"], {**self.fence, "CORRAL_MAX_SPLIT": "1GiB"})],
                   samples, one_core=True)
        self.measure(samples, [Contender(name, self.job("thrust", 0), variables)
                               for name, variables in self.preloads.items()])
        print_times("Jobs", samples)
        print_ratios(samples, [(DRIVER, SYNC), (SYNC, BARE), (BARE_BY_EVENT, BARE), (FENCE, OWN), (WIDE, OWN),
                               (OWN_UNDER_CORRAL, OWN), (OWN_AGAIN, OWN)])

    def overhead(self) -> None:
        """What leaving corral on costs a framework that pools for itself."""
        history, everything, nothing = "PyTorch's history", "`CORRAL_STACKS=all`", "`CORRAL_STACKS=off`"
        samples = new_samples()
        for job in ("generate", "lstm", "resnet", "stencil", "jax"):
            contenders = [Contender(name, self.job(job, 60), self.sync if name == OWN_UNDER_CORRAL else {})
                          for name in (OWN, OWN_UNDER_CORRAL, OWN_AGAIN)]
            if job == "generate":
                contenders.append(Contender(history, self.job(job, 60, "history"), {}))
                contenders.append(Contender(everything, self.job(job, 60), {**self.sync, "CORRAL_STACKS": "all"}))
            if job in ("lstm", "resnet"):
                contenders.append(Contender(nothing, self.job(job, 60), {**self.sync, "CORRAL_STACKS": "off"}))
            self.measure(samples, contenders)
        print_times("Leaving it on", samples)
        print_ratios(samples, [(name, OWN) for name in (OWN_UNDER_CORRAL, OWN_AGAIN, everything, nothing, history)])

    def framework_contenders(self, job: str, turns: int) -> list[Contender]:
        own_caches: dict[str, Variables] = {OWN: {}, OWN_UNDER_CORRAL: self.sync, OWN_AGAIN: {}}
        return [*(Contender(name, self.job(job, min(turns, 16) if name == DRIVER else turns, "uncached"), variables)
                  for name, variables in self.preloads.items()),
                *(Contender(name, self.job(job, turns), variables) for name, variables in own_caches.items())]

    def guard(self) -> None:
        """The guard has a thread of its own, so nothing is pinned. compute-sanitizer needs the cache off too."""
        sanitizer = ["compute-sanitizer", "--log-file", "sanitizer-%p.txt"]
        samples = new_samples()
        take_turns([Contender(OWN, self.job("resnet", 60), {}),
                    Contender("compute-sanitizer", sanitizer + self.job("resnet", 5, "uncached"), {}),
                    *(Contender(f"guard {mode}", self.job("resnet", 60), {**self.sync, "CORRAL_GUARD": mode})
                      for mode in ("on", "strict"))], samples, one_core=False)
        print_times("The guard", samples)
        print_ratios(samples, [("guard on", OWN), ("guard strict", OWN), ("compute-sanitizer", "guard on")])

    def bugs(self) -> None:
        print_planted_bugs(self.build)

    def spill(self) -> None:
        print_spilling(self.build)

    def against(self, library: Path) -> None:
        """Each work of the other tables, under this build and under another."""
        pairs = [(mode, f"{mode}, before") for mode in (SYNC, FENCE, OWN_UNDER_CORRAL)]

        def both(name: str, command: list[str], variables: Variables) -> list[Contender]:
            return [Contender(name, command, variables),
                    Contender(f"{name}, before", command, {**variables, "LD_PRELOAD": str(library)})]

        def both_modes(command: list[str]) -> list[Contender]:
            return both(SYNC, command, self.sync) + both(FENCE, command, self.fence)

        samples = new_samples()
        for work in (["pairs"], ["holes", "16384"], ["threads"], ["growing"], ["full"]):
            self.measure(samples, both_modes(self.caller(SYNC, *work).command), one_core=work != ["threads"])
        self.measure(samples, both(SYNC, self.caller(SYNC, "other").command, self.sync))
        self.measure(samples, both(SYNC, [str(self.programs / "kinds")], self.sync))
        self.measure(samples, both_modes(self.job("thrust", 0)))
        for job, turns in (("resnet", 30), ("stencil", 60), ("transformer", 16)):
            self.measure(samples, both_modes(self.job(job, turns, "uncached")) +
                         both(OWN_UNDER_CORRAL, self.job(job, turns), self.sync))
        self.measure(samples, both(OWN_UNDER_CORRAL, self.job("generate", 40), self.sync))
        print_times("Against another build", samples)
        print_ratios(samples, pairs)

    def profile(self) -> None:
        samples = self.measure(new_samples(), [self.caller(name, "profile") for name in ("RMM", BARE, SYNC, FENCE)])
        self.measure(samples, [Contender(name, [*self.job("thrust", 0), "profile"], self.preloads[name])
                               for name in (BARE, SYNC, FENCE)])
        print_times("Profile", samples)
        self.profile_transformer()

    def profile_transformer(self) -> None:
        """What a step asks of the driver once the job has settled: a long run's totals, less a short one's."""
        def health(turns: int) -> dict[str, float]:
            subprocess.run(self.job("transformer", turns, "uncached"), check=True, stdin=subprocess.DEVNULL,
                           stdout=subprocess.DEVNULL, env=os.environ | self.fence | {"CORRAL_REPORT": "steps.json"})
            totals: dict[str, float] = json.loads(Path("steps.json").read_text())["devices"][0]["health"]
            return totals

        short, long, steps_between = health(10), health(50), 80
        print(f"\n| In each transformer step | {FENCE} |\n|---|---:|")
        for key in ("gets", "misses", "evictions", "acquire_time", "release_time", "wait_time"):
            each = (long[key] - short[key]) / steps_between
            print(f"| `{key}` | {show_time(each * 1e9) if key.endswith('time') else f'{each:.1f}'} |", flush=True)

    def memory(self) -> None:
        running = {}
        for job in ("resnet", "transformer", "stencil", "thrust"):
            for mode, variables in (("sync", self.sync), ("fence", self.fence), ("own-cache", self.sync)):
                name = f"{job}-{mode}"
                if name == "thrust-own-cache":
                    continue
                options = [] if mode == "own-cache" else ["uncached"]
                traced = {**variables, "CORRAL_TRACE": f"{name}.trace", "CORRAL_REPORT": f"{name}.json"}
                running[name] = subprocess.Popen(self.job(job, 10, *options), env=os.environ | traced,
                                                 stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        print("\n| Peak device memory | driver | corral | ratio | misses | allocations |\n|---|" + "---:|" * 5)
        for name, process in running.items():
            if process.wait() != 0:
                sys.exit(f"{name} failed with status {process.returncode}")
            device = json.loads(Path(f"{name}.json").read_text())["devices"][0]
            reserved = device["stats"]["reserved_bytes"]["all"]["peak"]
            replayed = subprocess.check_output([self.corral, "replay", "--json", "--max-idle", "auto", f"{name}.trace"])
            own = json.loads(replayed)["driver_peak"]
            print(f"| {name} | {own / MIB:.0f} MiB | {reserved / MIB:.0f} MiB | {reserved / own:.2f} | "
                  f"{device['health']['misses']} | {device['health']['gets']} |", flush=True)


def main() -> None:
    tables = ["calls", "kinds", "thrash", "holes", "hooks", "jobs", "overhead", "profile", "memory", "freshness",
              "start", "guard", "bugs", "spill"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)} (default: all)")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=3, help="how often each measurement is repeated")
    parser.add_argument("--keep", type=Path, help="a directory to leave the traces and reports in")
    parser.add_argument("--against", type=Path, metavar="LIBRARY",
                        help="compare with another build of libcorral.so, and print only the tables that are named")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"no table is called {unknown.pop()}")

    os.environ["PYTHONHASHSEED"] = "0"  # So that the jobs' processes differ less.
    benchmark = Benchmark(options.build.resolve(), options.rounds)
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        other = options.against and options.against.resolve()
        os.chdir(options.keep or scratch)
        if other:
            benchmark.against(other)
        for table in options.tables or ([] if other else tables):
            getattr(benchmark, table)()


if __name__ == "__main__":
    main()
