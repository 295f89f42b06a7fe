"""Framework jobs, timed in the turns that turns.py gives: `jobs.py NAME TURNS [uncached] [stretches] [history]`.

A turn is one step, or with `stretches` eight: a median of single steps hides what only some steps pay.
`history` turns on PyTorch's own record of its memory.
"""

import os
import random
import sys
import time
from typing import Any, Callable

Step = Callable[[], Any]
WARM_UP = {"generate": 100, "lstm": 80, "jax": 400}  # Steps, until corral has begun to sample small blocks.


def train(model: Any, loss_of: Step) -> Step:
    import torch

    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step() -> None:
        optimizer.zero_grad()
        loss_of().backward()
        optimizer.step()
        torch.cuda.synchronize()

    return step


def resnet() -> Step:
    import torch
    import torchvision

    model = torchvision.models.resnet50().cuda()
    images = torch.randn(32, 3, 224, 224, device="cuda")
    labels = torch.randint(1000, (32,), device="cuda")
    return train(model, lambda: torch.nn.functional.cross_entropy(model(images), labels))


def transformer() -> Step:
    """Every step has another sequence length, so sizes seldom repeat."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    model = torch.nn.Sequential(torch.nn.TransformerEncoder(layer, 6), torch.nn.Linear(768, 8192)).cuda()
    lengths = random.Random(1)
    return train(model, lambda: model(torch.randn(16, lengths.randint(64, 768), 768, device="cuda")).square().mean())


def generate() -> Step:
    """One sequence at a time, so that the host is the bottleneck, under deep stacks."""
    import torch
    import transformers

    config = transformers.LlamaConfig(hidden_size=1024, intermediate_size=2048, num_hidden_layers=8, pad_token_id=0)
    model = transformers.LlamaForCausalLM(config).cuda().eval()
    prompt = torch.randint(1, 8000, (1, 32), device="cuda")
    return lambda: model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=3, max_new_tokens=3)


def lstm() -> Step:
    """Each operation is shorter than its launch."""
    import torch

    cell = torch.nn.LSTMCell(128, 128).cuda()
    inputs = torch.randn(100, 8, 128, device="cuda")

    def loss() -> Any:
        state = None
        for each in inputs:
            state = cell(each, state)
        assert state is not None
        return state[0].sum()

    return train(cell, loss)


def small_jax() -> Step:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Several contenders share the GPU.
    import jax

    def step() -> None:
        values = jax.numpy.ones(1024)
        for _ in range(100):
            values = jax.numpy.tanh(values) + values
        values.block_until_ready()

    return step


def stencil() -> Step:
    import cupy

    if "uncached" in sys.argv:
        cupy.cuda.set_allocator(None)
    start = cupy.random.random((1024, 1024), dtype=cupy.float32)

    def step() -> None:
        grid = start
        for _ in range(20):
            grid = sum(cupy.roll(grid, shift, axis) for shift in (1, -1) for axis in (0, 1)) / 4
        cupy.cuda.runtime.deviceSynchronize()

    return step


def end_turn(line: str) -> None:
    print(line, flush=True)
    sys.stdin.readline()


def time_steps(step: Step, count: int) -> float:
    start = time.perf_counter_ns()
    for _ in range(count):
        step()
    return (time.perf_counter_ns() - start) / count


def main() -> None:
    if "uncached" in sys.argv:
        os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    name, make_step = {"resnet": ("ResNet-50 step", resnet), "transformer": ("Transformer step", transformer),
                       "stencil": ("CuPy stencil step", stencil), "lstm": ("LSTM cell loop", lstm),
                       "jax": ("JAX loop of small operations", small_jax),
                       "generate": ("generate(), 3 tokens", generate)}[sys.argv[1]]
    step = make_step()
    if "history" in sys.argv:
        sys.modules["torch"].cuda.memory._record_memory_history(max_entries=100_000)
    for _ in range(WARM_UP.get(sys.argv[1], 4)):
        step()
    end_turn("ready")
    name, count = (f"{name}, in a stretch", 8) if "stretches" in sys.argv else (name, 1)
    for _ in range(int(sys.argv[2])):
        time_steps(step, count)  # Another process has had the GPU and the caches.
        end_turn(f"{name}\t{time_steps(step, count)}")


if __name__ == "__main__":
    main()
