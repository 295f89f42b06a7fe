"""Pools that hand out arrays, through stand-ins. tests/gpu has the same with CuPy and JAX themselves."""

import json

import corral

MiB = 1 << 20


def run(user, script, status=0, **environment):
    user.write("job.py", script)
    user.printed = user.run("corral", "run", "--report", "r.json", "--", user.python, "job.py", status=status,
                            **environment)
    return corral.load_report(user.directory / "r.json")


def lines(report, moment):
    found = {}
    for holder in moment.holders:
        if holder.kind == "block":
            line = next(each.line for each in report.stack_of(holder).python_frames if each.file.endswith("job.py"))
            found[line] = found.get(line, 0) + holder.bytes // MiB
    return found


def failure(user):
    return json.loads((user.directory / "r.json").read_text())["devices"][0]["out_of_memory"]


def test_cupys_arrays_have_their_lines_from_the_first_and_on_every_thread(user):
    report = run(user, """
        import cudart, cupy
        first = cupy.Array(8)
        kept = []
        cudart.in_thread(lambda: kept.append(cupy.Array(4)))
        cupy.Array(32)
        given_back = cupy.Array(16)
        given_back.memory.free()
        managed = cupy.Array(2, managed=True)
    """)
    device = report.device(0)
    assert (lines(report, device.peak), lines(report, device.end)) == ({2: 8, 4: 4, 5: 32}, {2: 8, 4: 4})
    assert (device.ledger.bytes_of("block-cache"), device.ledger.unseen) == ((32 + 16 + 4 * 2) * MiB, [])


def test_cupys_first_try_is_no_failure_and_it_is_not_told_to_do_what_it_has_done(user):
    run(user, "import cupy; cupy.Array(8); cupy.Array(2000, second_try=8)", CUDA_SIM_MEMORY="2G")
    assert failure(user) == []
    run(user, "import cupy; cupy.Array(1000); cupy.Array(1000)", status=1, CUDA_SIM_MEMORY="2G")
    assert "A small array keeps the whole chunk" in failure(user)[0]["advice"]


def test_cupys_pool_gives_way_to_another_caller(user):
    report = run(user, """
        import cudart, cupy
        kept = cupy.Array(100)
        cupy.Array(1200).memory.free()
        cudart.malloc(1000)
    """, CUDA_SIM_MEMORY="2G", CUPY_RELEASES="1")
    assert [each.bytes // MiB for each in report.findings if each.kind == "rescue"] == [1202]
    assert "corral had CuPy release 1.2 GiB" in user.printed


def test_a_release_that_is_not_known_runs_on_and_its_pool_is_said_to_be_unseen(user):
    for script, environment, name in (("import cupy; cupy.Array(8)", {"UNKNOWN_RELEASE": "1"}, "CuPy"),
                                      ("import jax; jax.device_put(8)", {"PJRT_MINOR": "40"}, "JAX")):
        assert run(user, script, **environment).device(0).ledger.unseen == [name]
        assert f"does not see inside {name}'s own pool" in user.printed
        assert "Passed, as far as corral can see" in user.run("corral", "check", "r.json")


def test_jaxs_arrays_have_their_lines_and_a_computation_its_temporaries(user):
    report = run(user, """
        import jax
        weights = jax.device_put(64)
        elsewhere = jax.device_put(32, to_host=True)
        output = jax.jit(16, temporaries=200)(weights)
        updated = jax.jit(64, donates=True)(weights)
        output.delete()
    """)
    device = report.device(0)
    assert (lines(report, device.peak), lines(report, device.end)) == ({2: 64, 4: 216}, {5: 64})
    assert device.ledger.bytes_of("block-cache") == (1024 - 64) * MiB
    assert "a computation's temporaries < job.py:4" in user.run("corral", "summary", "r.json")


def test_a_leak_that_exhausts_jaxs_pool_is_the_cause_once_and_what_failed_is_not_counted(user):
    report = run(user, """
        import jax
        batch, step, history = jax.device_put(4), jax.jit(4), []
        while True:
            history.append(step(batch).block_until_ready())
    """, status=1)
    assert [(each["cause"], each["requested"], each["recovered"]) for each in failure(user)] == [
        ("leak", 4 * MiB, False)]
    assert lines(report, report.device(0).peak) == {2: 4, 4: 1020}
    assert [(each.kind, each.severity) for each in report.findings if each.kind != "live-at-exit"] == [
        ("out-of-memory", "error"), ("steady-growth", "warning")]
    assert "jax.device_get()" in user.printed


def test_the_variable_that_helps_is_named_whether_jax_fails_or_starves_another(user):
    run(user, "import jax; kept = jax.device_put(500); jax.device_put(800).block_until_ready()", status=1,
        CUDA_SIM_MEMORY="2G")
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION" in failure(user)[0]["advice"]
    run(user, "import cudart, jax; kept = jax.device_put(8); cudart.malloc(900)", status=1, CUDA_SIM_MEMORY="2G")
    assert "XLA_PYTHON_CLIENT_PREALLOCATE=false" in failure(user)[0]["advice"]


def test_pages_that_are_mapped_again_under_a_pool_are_still_its_own(user):
    report = run(user, """
        import ctypes as c, cudart
        cudart.set_device(0)
        driver, size, address, handle = c.CDLL("libcuda.so.1"), c.c_size_t(64 << 20), c.c_void_p(), c.c_size_t()
        def wake():
            assert driver.cuMemCreate(c.byref(handle), size, (c.c_int * 8)(1, 0, 1), 0) == 0
            assert driver.cuMemMap(address, size, c.c_size_t(), handle, c.c_size_t()) == 0
        assert driver.cuMemAddressReserve(c.byref(address), size, c.c_size_t(), c.c_size_t(), c.c_size_t()) == 0
        wake()
        assert c.CDLL(None).corral_pool_allocated(b"sleeper", 0, address, c.c_size_t(8 << 20)) == 0
        assert driver.cuMemUnmap(address, size) == 0 and driver.cuMemRelease(handle) == 0
        wake()
    """)
    ledger = report.device(0).ledger
    assert [ledger.bytes_of(kind) // MiB for kind in ("block", "block-cache", "cuMemCreate")] == [8, 56, 0]


def test_numba_is_known_by_its_python_frames_and_its_late_frees_are_mentioned(user):
    (user.directory / "numba/cuda").mkdir(parents=True)
    user.write("numba/cuda/driver.py", """
        import cudart, ctypes
        def allocate(): cudart.runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(512 << 20))
    """)
    report = run(user, "import cudart, numba.cuda.driver; cudart.malloc(2); numba.cuda.driver.allocate()")
    assert {each.library: each.bytes // MiB for each in report.device(0).ledger.entries
            if each.kind == "cudaMalloc"} == {"program": 2, "Numba": 512}
    assert "NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT=0" in user.run("corral", "summary", "r.json")
