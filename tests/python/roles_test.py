"""Roles, and what would lower the peak, with PyTorch itself.

On a GPU that is the installed one. Elsewhere it is a build without CUDA, which `scripts/setup --with pytorch` fetches
or TEST_PYTORCH names the Python of, and whose tensors a preload passes off as a simulated GPU's.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import BUILD, HERE, SOURCE

import corral

ON_GPU = os.environ.get("TEST_PLATFORM") == "gpu"
PYTHON = os.environ.get("TEST_PYTORCH") or (sys.executable if ON_GPU else SOURCE / ".deps/pytorch/bin/python")
NEEDS = {"trainer": "transformers", "lightning": "lightning", "fsdp": "torch.distributed.fsdp._fully_shard"}


def environment(**extra):
    simulated = {"LD_LIBRARY_PATH": f"{BUILD}/tests/sim:{Path(PYTHON).parents[1]}/lib", "OMP_NUM_THREADS": "1",
                 "LD_PRELOAD": f"{BUILD}/shim/libcorral.so {BUILD}/tests/programs/libc10_cuda-00000000.so"}
    return {**os.environ, **({"LD_PRELOAD": f"{BUILD}/shim/libcorral.so"} if ON_GPU else simulated), **extra}


@functools.cache
def has(module):
    code = f"import torch, {module}; assert torch.cuda.is_available() == {ON_GPU}"
    return shutil.which(PYTHON) and subprocess.run([PYTHON, "-c", code], capture_output=True).returncode == 0


class Job:
    def __init__(self, name, change, extra):
        if not has(NEEDS.get(name, "torch")):
            pytest.skip(f"no {NEEDS.get(name, 'PyTorch')}{' with a GPU' if ON_GPU else ''}")
        self.directory = tempfile.TemporaryDirectory()
        self.path = Path(self.directory.name, "report.json")
        done = subprocess.run([PYTHON, HERE / "pytorch_jobs.py", name, change], text=True, capture_output=True,
                              env=environment(CORRAL_REPORT=str(self.path), **extra), cwd=self.directory.name,
                              timeout=300)
        self.fits = done.returncode == 0
        assert self.fits or "out of memory" in done.stderr, done.stderr
        self.truth = json.loads(done.stdout.splitlines()[-1]) if self.fits else None
        self.device = corral.load_report(self.path).devices[0]
        self.highs = json.loads(self.path.read_text())["devices"][0]["highs"]
        self.peak, self.end = self.device.peak, self.device.end
        self.summary = json.loads(self.ask("summary", "--json"))["processes"][0]["devices"][0]
        self.tensors = sum(self.summary["roles_at_peak"].values())
        self.savings = {each["change"]: each["bytes"] for each in self.summary["savings"]}

    def ask(self, *words):
        return subprocess.check_output(["corral", *words, self.path], text=True)

    def most(self, role):
        history = json.loads(self.path.read_text())["devices"][0]["history"]
        return max(max(each["most"]) for each in history["roles"] if each["role"] == role)

    def in_use(self):
        return self.tensors + sum(each.bytes for each in self.peak.holders if each.kind == "graph-pool")


@functools.cache
def job(name, change="", **extra):
    return Job(name, change, extra)


def need_gpu():
    if not ON_GPU:
        pytest.skip("no GPU")


@pytest.mark.parametrize("name", ["plain", "convolutions", "momentum", "lora", "autocast", "compiled", "fsdp",
                                  "trainer", "lightning", "late"])
def test_roles_are_what_pytorchs_own_objects_say(name):
    run = job(name)
    for role in "parameter", "gradient", "optimizer-state":
        assert run.end.of_role(role) == pytest.approx(run.truth[role], rel=0.01)
    for role in "optimizer-state", *(["parameter"] if name != "fsdp" else []):  # That has gathered a layer too.
        assert run.peak.of_role(role) == pytest.approx(run.truth[role], rel=0.01)
    assert run.most("activation") == pytest.approx(run.truth["activation"], rel=0.05)
    assert run.peak.of_role("activation") > 0.75 * run.truth["activation"]  # The backward pass may have begun.
    assert run.peak.of_role("other") < run.tensors / 20
    assert (run.end.of_role("activation"), run.end.of_role("temporary")) == (0, 0)
    assert sum(each.bytes for each in run.peak.holders) == run.peak.total_bytes


def test_results_are_the_same_without_corral():
    losses = job("plain").truth["losses"]
    alone = subprocess.check_output([PYTHON, HERE / "pytorch_jobs.py", "plain"], env=environment(LD_PRELOAD=""))
    assert (len(losses), losses) == (3, json.loads(alone)["losses"])


def test_the_history_has_each_role():
    run = job("foreach")
    for role in "parameter", "gradient", "optimizer-state":
        assert run.most(role) == pytest.approx(run.truth[role], rel=0.01)
        assert run.peak.of_role(role) == pytest.approx(run.truth[role], rel=0.01)
    assert run.peak.of_role("temporary") == pytest.approx(run.truth["gradient"], rel=0.01)


def test_state_that_an_optimizer_has_loaded_is_its_own_and_the_loaded_weights_are_not_parameters():
    run = job("resume")
    for role, truth in ("optimizer-state",) * 2, ("parameter",) * 2, ("other", "parameter"):
        assert run.peak.of_role(role) == pytest.approx(run.truth[truth], rel=0.03)


def test_outputs_that_a_program_keeps_are_no_temporaries():
    run = job("hoards")
    assert run.peak.of_role("other") >= 100 << 20
    assert 0 < run.peak.of_role("temporary") < 10 << 20


def test_what_grows_with_the_batch_is_a_closures_work_too_but_no_computed_weight():
    assert job("closure").highs["batch"] >= job("closure").peak.of_role("activation") >= 44 << 20
    assert job("normed").highs["batch"] < job("normed").most("activation") / 20


def test_a_weights_gradient_does_not_grow_with_the_batch():
    assert job("wide").highs["batch"] < 2 * job("wide").truth["activation"]


def test_no_batch_is_predicted_beside_a_leak():
    assert job("leaks", "mended").summary["batches_that_fit"] > 1
    assert job("leaks").summary["batches_that_fit"] is None


def test_a_leak_that_ends_a_short_training_is_blamed():
    if ON_GPU:
        pytest.skip("it sets the simulated GPU's size")
    run = job("dies_of_a_leak", CUDA_SIM_MEMORY="850M")
    assert json.loads(run.path.read_text())["devices"][0]["out_of_memory"][-1]["cause"] == "leak"
    assert not run.savings


def test_autograd_on_the_cpu_does_not_hide_later_activations():
    need_gpu()
    assert job("cpu_first").most("activation") == job("plain").most("activation")


def test_the_backward_pass_has_its_operations_and_their_forward_lines():
    lines = [line for line in job("logits").ask("export", "--format", "folded").splitlines() if ";temporaries;" in line]
    for operation in "NllLossBackward0", "LogSoftmaxBackward0":
        assert [line for line in lines if line.rsplit(" ", 1)[0].endswith(f";{operation}")
                and ";loss_of (pytorch_jobs.py:" in line and ";cross_entropy (functional.py:" in line]


def test_compiled_code_is_named_by_the_function_that_was_compiled():
    text = job("compiled").ask("export", "--format", "folded")
    assert [line for line in text.splitlines() if ";activations;" in line and "Model.forward (" in line
            and ";compiled code " in line]
    assert ";an autograd.Function's backward" in text
    assert "eval_with_key" not in text and "runtime_wrappers" not in text


@pytest.mark.parametrize("name, change", [
    ("plain", "checkpointing"), ("convolutions", "checkpointing"), ("trainer", "checkpointing"),
    ("plain", "accumulation"), ("logits", "chunked-loss"), ("inference", "no-grad"), ("foreach", "fused-optimizer"),
    ("late_zero_grad", "zero-grad"), ("ddp", "bucket-views"),
    ("resume", "loaded-checkpoint"), ("streams", "streams"), ("graphs", "graph-pool")])
def test_advice_saves_what_it_says_and_is_not_given_again(name, change):
    if name in ("resume", "streams", "graphs"):
        need_gpu()
    before, after = job(name), job(name, change)
    real = before.in_use() - after.in_use()
    print(f"{name}, {change}: {before.savings.get(change, 0) >> 20} MiB estimated, {real >> 20} MiB saved")
    assert before.savings[change] == pytest.approx(real, rel=0.2)
    assert change == "accumulation" or change not in after.savings


def test_a_healthy_job_is_not_told_of_mistakes():
    for name in "plain", "convolutions", "momentum", "lora", "autocast":
        assert job(name).savings.keys() <= {"checkpointing", "accumulation"}
    assert job("inference", "no-grad").savings == {}


def test_graphs_pools_are_what_pytorchs_snapshot_says():
    need_gpu()
    run = job("graphs")
    assert sum(each.bytes for each in run.end.holders if each.kind == "graph-pool") == run.truth["graph-pool"]


@pytest.mark.parametrize("name", ["plain", "convolutions", "trainer"])
def test_the_largest_batch_is_near_what_was_predicted(name):
    need_gpu()
    times = job(name).summary["batches_that_fit"]
    assert [job(name, "uncounted", TIMES=str(times * share)).fits for share in (0.87, 1.17)] == [True, False]
