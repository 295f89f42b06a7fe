"""What CORRAL_OOM=spill costs. Two of these jobs may not fit one GPU, so they run one after another."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from tables import show_ratio, show_time

JOBS = Path(__file__).resolve().with_name("large_jobs.py")
MIB = 1 << 20
WARM_UP, SETTLED = [1.0] * 5, [1.0] * 5


class Run(NamedTuple):
    times: list[int]
    results: list[str]
    device: dict[str, Any]

    def settled(self) -> float:
        return statistics.median(self.times[-min(len(SETTLED), len(self.times) // 2):])

    def at_peak(self, *kinds: str) -> int:
        return sum(holder["bytes"] for holder in self.device["peak"]["holders"] if holder["kind"] in kinds)

    def total(self) -> int:
        return int(self.device["ledger"]["peak_total_bytes"])

    def size_for(self, share: float) -> int:
        """Of a GPU that holds this share of the job's data, beside what else it must."""
        data = self.at_peak("tensor", "block") or self.at_peak("cudaMalloc")
        needed = int(self.device["peak"]["total_bytes"]) - self.at_peak("framework-cache", "block-cache")
        return needed - data + int(share * data)


def run(build: Path, job: str, scales: list[float], size: int | None = None, mode: str = "spill") -> Run:
    library = build / "shim/libcorral.so"
    command = [str(build / "tests/bench" / job)] if job == "large_sorts" else [sys.executable, str(JOBS), job]
    variables = {"LD_PRELOAD": str(library), "CORRAL_OOM": mode, "CORRAL_REPORT": "spill.json", "CORRAL_LOG": "error"}
    if size is not None:
        variables["CORRAL_GPU_SIZE"] = str(size)
    lines = subprocess.check_output([*command, *map(str, scales)], env=os.environ | variables, text=True).splitlines()
    return Run([int(line.split()[0]) for line in lines], [line.split()[1] for line in lines],
               json.loads(Path("spill.json").read_text())["devices"][0])


@contextmanager
def leaving_free(size: int) -> Iterator[None]:
    """Another process holds the rest of the GPU meanwhile."""
    script = (f"import sys, torch; kept = torch.empty(torch.cuda.mem_get_info()[0] - {size}, dtype=torch.uint8, "
              "device='cuda'); print(flush=True); sys.stdin.read()")
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
        if not (neighbour.stdout and neighbour.stdout.readline()):
            sys.exit("the GPU could not be filled")
        yield


def print_row(name: str, spilled: Run, alone: Run) -> None:
    on_host = (spilled.device["spill"] or {"peak_bytes": 0})["peak_bytes"]
    print(f"| {name} | {show_time(spilled.settled())} | {show_ratio(spilled.settled() / alone.settled())} | "
          f"{show_ratio(spilled.total() / alone.total())} | {on_host / MIB:.0f} MiB | "
          f"{'the same' if spilled.results[-1] == alone.results[-1] else 'DIFFERENT'} |", flush=True)


def print_spilling(build: Path) -> None:
    steady = WARM_UP + SETTLED
    print("\n| Under `spill` | Step | Step / `reclaim` | Memory / `reclaim` | Most on the host | Result |\n|---|"
          + "---:|" * 5)
    llama = run(build, "llama", steady, mode="reclaim")
    print_row("Llama, `reclaim` again", run(build, "llama", steady, mode="reclaim"), llama)
    print_row("Llama, which fits", run(build, "llama", steady), llama)
    for share in 0.98, 0.9, 0.8:
        print_row(f"Llama, {share:.0%} fits", run(build, "llama", steady, llama.size_for(share)), llama)
    with leaving_free(llama.size_for(0.9)):
        print_row("Llama, 90% fits beside another process", run(build, "llama", steady), llama)
    for scale in 1.25, 2:
        spike = run(build, "llama", [*WARM_UP, scale, 1, 1, 1, *SETTLED], int(1.02 * llama.total()))
        print_row(f"Llama, three steps after a batch {scale} times as long", spike, llama)
    for job in "resnet", "generate", "stencil", "large_sorts":
        steps = steady[:4] if job == "generate" else steady  # Each of those takes seconds.
        alone = run(build, job, steps, mode="reclaim")
        print_row(f"{job}, 90% fits", run(build, job, steps, alone.size_for(0.9)), alone)
