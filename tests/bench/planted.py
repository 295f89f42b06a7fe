"""Runs planted bugs on the driver alone, under compute-sanitizer and under the guard, and prints who noticed."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUGS = Path(__file__).resolve().parents[1] / "gpu/bugs.py"
KINDS = ("out-of-bounds", "use-after-free", "device-fault")

# The first block stands for the rest of a program's memory.
STEPS = {
    "Read 1 byte past 4 KiB": "malloc=4K read-at=4096",
    "Write 1 byte past 4 KiB": "malloc=4K write-at=4096",
    "Read 1 byte past 1,000 bytes": "malloc=1000 read-at=1000",
    "Write 1 byte past 1,000 bytes": "malloc=1000 write-at=1000",
    "Read 100 bytes past 1,000": "malloc=1000 read-at=1100",
    "Read 4 KiB past 64 KiB": "malloc=64K read-at=68K",
    "Write 64 KiB past 3 MiB": "malloc=3M write-at=3136K",
    "Read 1 MiB past 4 KiB": "malloc=4K read-at=1028K",
    "Write 1 MiB past 8 MiB": "malloc=8M write-at=9M",
    "Read 1 byte before 4 KiB": "malloc=4K read-at=-1",
    "Write 1 byte before 4 KiB": "malloc=4K write-at=-1",
    "Write 2 KiB before 4 KiB": "malloc=4K write-at=-2K",
    "Read 1 byte before 8 MiB": "malloc=8M read-at=-1",
    "Read 4 KiB after its free": "malloc=4K dangle free read-at=0",
    "Write 4 KiB after its free and another malloc": "malloc=4K dangle free malloc=4K write-at=0",
    "Read 8 MiB after its free and another malloc": "malloc=8M dangle free malloc=8M read-at=0",
    "Write 1 byte past 4 KiB, in a graph": "malloc=4K in-graph { write-at=4096 }",
}
PROGRAMS = {
    "cuBLAS: a leading dimension of 260 for 256": "cublas_leading",
    "cuBLAS: an output that is one row short": "cublas_output",
    "CuPy kernel: reads the last element's neighbour": "cupy_neighbour",
    "CuPy kernel: 1,024 threads write 1,000 elements": "cupy_unchecked_tail",
    "PyTorch: a Triton kernel without a mask": "triton_unmasked",
    "PyTorch: an operation on a shrunk storage": "torch_shrunk_storage",
    "PyTorch: an index out of range": "torch_index",
    "PyTorch: an extension keeps a freed tensor's pointer": "torch_kept_pointer",
}


def run(command: list[str], variables: dict[str, str]) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, env=os.environ | variables, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, check=False, timeout=300)


def on_driver(command: list[str]) -> str:
    done = run(command, {})
    if re.search(r"sync: 7|illegal memory|device-side assert", done.stdout):
        return "fails"
    return "missed" if done.returncode == 0 else sys.exit(f"{command} failed for another reason:\n{done.stdout}")


def under_sanitizer(command: list[str]) -> str:
    output = run(["compute-sanitizer", *command], {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}).stdout
    if "ERROR SUMMARY" not in output:
        sys.exit(f"compute-sanitizer did not run {command}:\n{output}")
    return "found" if "Invalid __global__" in output else "fails" if "device-side assert" in output else "missed"


def under_guard(command: list[str], library: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "report.json")
        output = run(command, {"LD_PRELOAD": str(library), "CORRAL_GUARD": "on", "CORRAL_REPORT": str(path)}).stdout
        Path(f"guard-{re.sub(r'[^a-z0-9]+', '-', command[-1].lower())}.txt").write_text(output)
        findings = [finding for finding in json.loads(path.read_text())["findings"] if finding["kind"] in KINDS]
    if not findings:
        return "missed"
    return f"`{findings[0]['kind']}`" + ("" if findings[0]["access"]["certain"] else ", with candidates")


def print_planted_bugs(build: Path) -> None:
    scenarios = str(build / "tests/programs/scenarios-gpu-static")
    commands = {name: [scenarios, "steps", f"malloc=4K {steps} try-sync"] for name, steps in STEPS.items()}
    commands |= {name: [sys.executable, str(BUGS), function] for name, function in PROGRAMS.items()}
    with ThreadPoolExecutor(8) as workers:
        rows = {name: [workers.submit(on_driver, command), workers.submit(under_sanitizer, command),
                       workers.submit(under_guard, command, build / "shim/libcorral.so")]
                for name, command in commands.items()}
        print("\n| Planted bug | driver alone | compute-sanitizer | guard |\n|---|---|---|---|")
        for name, cells in rows.items():
            print(f"| {name} | " + " | ".join(cell.result() for cell in cells) + " |", flush=True)
