"""corral's figures for CuPy's and JAX's arrays against their own, on a real GPU."""

import importlib.util
import json
import shutil
import subprocess
import sys
import textwrap

import pytest

import corral


@pytest.fixture
def run(tmp_path):
    """The script's last line of output is JSON. It ends without freeing anything."""
    def run(module, script, under_corral=True):
        if not shutil.which("nvidia-smi") or not importlib.util.find_spec(module):
            pytest.skip(f"no GPU, or no {module}")
        (tmp_path / "job.py").write_text(f"import json, os, {module}{textwrap.dedent(script)}"
                                         "print(json.dumps(answer), flush=True)\nos._exit(0)\n")
        prefix = ["corral", "run", "--report", "r.json", "--"] if under_corral else []
        answer = json.loads(subprocess.check_output([*prefix, sys.executable, "job.py"], cwd=tmp_path, timeout=200))
        return answer, under_corral and corral.load_report(tmp_path / "r.json").device(0)
    run.summary = lambda *more: subprocess.check_output(["corral", "summary", *more, "r.json"], cwd=tmp_path, text=True)
    return run


def in_blocks(moment):
    return sum(each.bytes for each in moment.holders if each.kind == "block")


def in_use(moment):
    return in_blocks(moment) + sum(each.bytes for each in moment.holders if each.kind == "cudaMalloc")


def test_cupys_arrays_are_its_used_bytes(run):
    script = """
        import threading
        kept = [cupy.ones(1000 * size) * 2 for size in range(1, 200)][::3]
        worker = threading.Thread(target=lambda: kept.append(cupy.fft.fft(kept[-1])))
        worker.start(), worker.join()
        kept[5].data.mem.free()
        own, managed = cupy.cuda.MemoryPool(), cupy.cuda.MemoryPool(cupy.cuda.malloc_managed)
        kept += [own.malloc(3 << 20), managed.malloc(5 << 20)]
        answer = [cupy.get_default_memory_pool().used_bytes() + own.used_bytes(), kept[9].tolist()]
    """
    answer, device = run("cupy", script)
    assert (in_blocks(device.end), device.ledger.unseen) == (answer[0], [])
    assert run("cupy", script, under_corral=False)[0] == answer


def test_cupys_plans_are_named_and_keeping_none_saves_what_was_said(run):
    script = """
        cupy.fft.config.get_plan_cache().set_size({})
        for extra in range(20):
            cupy.fft.fft(cupy.ones(2000003 + 1000 * extra, dtype="complex64"))
        answer = cupy.get_default_memory_pool().used_bytes()
    """
    answer, before = run("cupy", script.format(16))
    assert before.end.of_role("workspace") == answer > 0
    assert "get_plan_cache().set_size(0)" in run.summary()
    saving = json.loads(run.summary("--json"))["processes"][0]["devices"][0]["savings"][0]["bytes"]
    after = run("cupy", script.format(0))[1]
    print(f"{saving >> 20} MiB estimated, {(in_use(before.peak) - in_use(after.peak)) >> 20} MiB saved")
    assert saving == pytest.approx(in_use(before.peak) - in_use(after.peak), rel=0.2)
    assert "get_plan_cache" not in run.summary()


def test_jaxs_arrays_are_its_bytes_in_use_and_its_peak_has_the_temporaries(run):
    script = """
        import numpy
        def loss(weights, rows):
            for each in weights:
                rows = jax.numpy.tanh(rows @ each)
            return rows.mean()
        def step(weights, rows):
            return [each - change for each, change in zip(weights, jax.grad(loss)(weights, rows))]
        weights = [jax.device_put(numpy.full((1024, 1024), 1e-3, "f4")) for _ in range(6)]
        rows, step = jax.numpy.ones((65536, 1024)), jax.jit(step, donate_argnums=0)
        donated = []
        for _ in range(3):
            donated.append(weights)
            weights = step(weights, rows)
        on_host = jax.device_put(rows, rows.sharding.with_memory_kind("pinned_host"))
        jax.numpy.ones(1 << 24).delete()
        jax.block_until_ready([weights, on_host])
        needs = step.lower(weights, rows).compile().memory_analysis().temp_size_in_bytes
        answer = [jax.devices()[0].memory_stats()["bytes_in_use"], needs, weights[0][0, :4].tolist()]
    """
    answer, device = run("jax", script)
    assert (in_blocks(device.end), device.ledger.unseen) == (pytest.approx(answer[0], rel=0.02), [])
    assert in_blocks(device.peak) == pytest.approx(answer[0] + answer[1], rel=0.02)
    assert run("jax", script, under_corral=False)[0][2] == answer[2]
