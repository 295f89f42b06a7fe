"""Tests for `pytest --corral`: one sound, and one for each marker to fail. The last takes two GPUs."""

import ctypes
import threading

import pytest

cuda = ctypes.CDLL("libcudart.so.13")


def malloc(mebibytes: int) -> ctypes.c_void_p:
    block = ctypes.c_void_p()
    cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(mebibytes << 20))
    return block


@pytest.fixture(autouse=True)
def last_gpu() -> None:
    count = ctypes.c_int()
    cuda.cudaGetDeviceCount(ctypes.byref(count))
    cuda.cudaSetDevice(count.value - 1)


@pytest.mark.no_gpu_leaks
def test_sound() -> None:
    cuda.cudaFree(malloc(16))


@pytest.mark.no_gpu_leaks
def test_resize() -> None:
    buffer = malloc(8)
    buffer = malloc(16)
    cuda.cudaFree(buffer)


@pytest.mark.gpu_memory_limit("100 MiB")
def test_batches() -> None:
    batches = [malloc(32) for _ in range(4)]
    for batch in batches:
        cuda.cudaFree(batch)


@pytest.mark.no_gpu_strays
def test_prefetch() -> None:
    def prefetch() -> None:
        cuda.cudaFree(malloc(1))

    thread = threading.Thread(target=prefetch)
    thread.start()
    thread.join()
