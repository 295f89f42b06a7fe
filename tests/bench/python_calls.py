"""Times the Python package's calls and the pytest plugin, on a small program and a large one.

It needs pytest, and `corral`, the package and a CUDA runtime on their search paths. The simulator's runtime will do.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

from tables import show_time

import corral

PRELUDE = """import ctypes, pytest
cuda = ctypes.CDLL("libcudart.so.13")
def churn():
    block = ctypes.c_void_p()
    for _ in range(10): cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(1 << 20)), cuda.cudaFree(block)
"""
MARKERS = {"no marker": "[]", "`no_gpu_leaks`": "pytest.mark.no_gpu_leaks",
           "`gpu_memory_limit`": "pytest.mark.gpu_memory_limit('1 GiB')",
           "`no_gpu_strays`": "pytest.mark.no_gpu_strays"}


def time_suite(tests: int, marks: str, *flags: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "test_many.py").write_text(
            f"{PRELUDE}pytestmark = {marks}\n" + "".join(f"def test_{index}(): churn()\n" for index in range(tests)))
        start = time.perf_counter_ns()
        subprocess.run([sys.executable, "-m", "pytest", "-p", "corral.testing.plugin", *flags], cwd=scratch, check=True,
                       stdout=subprocess.DEVNULL)
        return time.perf_counter_ns() - start


def time_plugin() -> None:
    runs = {"Alone": ("[]",), "Again": ("[]",), "`--corral-report`": ("[]", "--corral-report", "report.json"),
            **{f"`--corral`, {name}": (marks, "--corral") for name, marks in MARKERS.items()}}
    print("| pytest | Tests | Elapsed | Ratio to alone |\n|---|---:|---:|---:|")
    for tests in 100, 5000:
        turns = [{name: time_suite(tests, *words) for name, words in runs.items()} for _ in range(3)]
        for name in runs:
            elapsed, ratio = median(turn[name] for turn in turns), median(turn[name] / turn["Alone"] for turn in turns)
            print(f"| {name} | {tests:,} | {show_time(elapsed)} | {ratio:.2f} |", flush=True)


def time_calls(lines: int) -> None:
    scope = {"malloc": ctypes.CDLL("libcudart.so.13").cudaMalloc, "block": ctypes.byref(ctypes.c_void_p()),
             "size": ctypes.c_size_t(1 << 16)}
    for index in range(lines):
        exec(compile("malloc(block, size)", f"module_{index}.py", "exec"), scope)

    def span() -> None:
        with corral.Span() as measured:
            exec("malloc(block, size)", scope)
        measured.alive()

    calls: dict[str, Callable[[], object]] = {
        "stat()": lambda: corral.stat("requested_bytes.all.peak"), "mark()": lambda: corral.mark("step"),
        "stats()": corral.stats, "ledger()": corral.ledger, "Span.alive()": span, "findings()": corral.findings,
        "snapshot()": corral.snapshot}
    for name, call in calls.items():
        seconds = median(timeit.repeat(call, number=5, repeat=5)) / 5
        print(f"| `{name}` | {lines:,} | {show_time(seconds * 1e9)} |", flush=True)


def main() -> None:
    if corral.is_active():
        return time_calls(int(sys.argv[1]))
    print("| Call | Lines that hold memory | Time |\n|---|---:|---:|", flush=True)
    for lines in "10", "10000":
        subprocess.run(["corral", "run", "--quiet", "--", sys.executable, __file__, lines], check=True)
    print()
    time_plugin()


if __name__ == "__main__":
    main()
