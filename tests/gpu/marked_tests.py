"""A user's tests, for pytest_test.py to run under the plugin on a real GPU. Those named test_bad_* must fail."""

import threading

import cupy
import pytest
import torch

import corral

MiB = 1 << 20
kept = []
pytestmark = [pytest.mark.no_gpu_leaks, pytest.mark.no_gpu_strays]


def mebibytes(count):
    return torch.zeros(count * MiB, dtype=torch.uint8, device="cuda")


def train(model, steps=3, keep=False):
    optimiser = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        output = model(torch.randn(8, 3, 32, 32, device="cuda"))
        output.square().mean().backward()
        optimiser.step()
        if keep:
            kept.append(output.detach())


@pytest.fixture
def model():
    return torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.Flatten(), torch.nn.Linear(7200, 16)).cuda()


@pytest.mark.gpu_memory_limit("4 MiB")
def test_the_first_context_and_product():
    square = torch.ones(256, 256, device="cuda")
    assert (square @ square)[0, 0].item() == 256


def test_training_leaves_gradients_in_a_fixture(model):
    train(model)


def test_another_stream_and_pinned_memory():
    with torch.cuda.stream(torch.cuda.Stream()):
        square = torch.ones(256, 256).pin_memory().to("cuda", non_blocking=True)
        assert (square @ square)[0, 0].item() == 256


def test_a_thread_on_the_only_gpu():
    thread = threading.Thread(target=lambda: mebibytes(1).sum().item())
    thread.start()
    thread.join()


def test_a_span_agrees_with_pytorch():
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with corral.Span() as span:
        tensors = [mebibytes(size) for size in (3, 40, 7)]
        del tensors[1]
    assert span.peak_bytes == torch.cuda.max_memory_allocated() - before
    assert sum(each.bytes for each in span.alive()) == torch.cuda.memory_allocated() - before
    assert corral.ledger().bytes_of("tensor") == torch.cuda.memory_allocated()


@pytest.mark.gpu_memory_limit("100 MiB")
def test_the_cache_is_not_held_against_the_limit():
    for size in 30, 60, 90:
        mebibytes(size)


def test_cupy():
    square = cupy.ones((256, 256), dtype="float32")
    assert float((square @ square)[0, 0]) == 256
    assert cupy.fft.fft(cupy.asarray([1.0] * 1000))[0].real.item() == pytest.approx(1000)


def test_bad_keeps_outputs(model):
    train(model, keep=True)


@pytest.mark.gpu_memory_limit("100 MiB")
def test_bad_passes_its_limit():
    assert len([mebibytes(64), mebibytes(64)]) == 2


def test_bad_keeps_a_cupy_array():
    kept.append(cupy.zeros(8 * MiB, dtype="uint8"))
