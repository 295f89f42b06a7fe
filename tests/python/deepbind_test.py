"""Hosts that open CUDA with RTLD_DEEPBIND, as docs/compatibility.md describes them."""

import json

from conftest import BUILD

HOST = """
    import ctypes, os, sys
    block, context = ctypes.c_void_p(), ctypes.c_void_p()
    if "driver" in sys.argv:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_DEEPBIND)
        assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert driver.cuCtxSetCurrent(context) == driver.cuMemAlloc_v2(ctypes.byref(block), 4 << 20) == 0
    if "runtime" in sys.argv:
        runtime = ctypes.CDLL("libcudart.so.13", os.RTLD_DEEPBIND)
        assert runtime.cudaMalloc(ctypes.byref(block), 64 << 20) == 0
    """


def run(user, *ways):
    user.write("host.py", HOST)
    return user.run(BUILD / "cli/corral", "run", "--report", "report.json", "--", user.python, "host.py", *ways)


def device(user):
    return json.loads((user.directory / "report.json").read_text())["devices"][0]


def test_a_driver_opened_that_way_is_seen(user):
    run(user, "driver")
    assert device(user)["stats"]["requested_bytes"]["all"]["peak"] == 4 << 20


def test_a_runtime_opened_that_way_works_unseen_and_run_says_so(user):
    assert "NOTHING WAS INTERCEPTED" in run(user, "runtime")


def test_beside_calls_that_are_seen_its_memory_is_unexplained(user):
    run(user, "driver", "runtime")
    assert device(user)["ledger"]["unexplained_bytes"] == 64 << 20
