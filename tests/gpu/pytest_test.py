"""The pytest plugin with PyTorch and CuPy, on a real GPU. It uses an installed corral where there is one."""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

FAILURES = {
    "test_bad_keeps_outputs": ["the test leaked 1.5 KiB", "in 3 tensors", "output = model(torch.randn("],
    "test_bad_passes_its_limit": ["held 128 MiB on GPU 0, above its limit of 100 MiB", "mebibytes(64)"],
    "test_bad_keeps_a_cupy_array": ["the test leaked 8 MiB", "kept.append(cupy.zeros("],
}


@pytest.mark.parametrize("allocator", ["backend:native", "expandable_segments:True"])
def test_the_markers_fail_the_bad_tests_on_their_lines_and_no_others(tmp_path, allocator):
    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode != 0:
        pytest.skip("no GPU")
    if not all(importlib.util.find_spec(name) for name in ("torch", "cupy")):
        pytest.skip("no PyTorch, or no CuPy")
    installed = any(each.name == "corral" for each in importlib.metadata.distributions())
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *([] if installed else ["-p", "corral.testing.plugin"]), "--corral",
         "--junitxml=run.xml", shutil.copy(Path(__file__).with_name("marked_tests.py"), tmp_path)],
        cwd=tmp_path, env={**os.environ, "PYTORCH_CUDA_ALLOC_CONF": allocator}, text=True, timeout=280,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(done.stdout)
    cases = list(ElementTree.parse(tmp_path / "run.xml").iter("testcase"))
    texts = {case.get("name"): "".join(case.itertext()) for case in cases if len(case)}
    assert (done.returncode, len(cases), texts.keys()) == (1, 10, FAILURES.keys())
    assert [(name, part) for name, parts in FAILURES.items() for part in parts if part not in texts[name]] == []
    assert "cannot check" not in done.stdout
