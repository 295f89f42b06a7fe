"""Jobs that fill much of a GPU: `large_jobs.py NAME SCALE...` takes a step of each scale, 1 being the usual size.

It prints a line for each step: its nanoseconds, and a result that does not depend on where memory lies.
"""

import sys
import time
from typing import Any, Callable

Step = Callable[[float], float]


def train(model: Any, loss_of: Callable[[float], Any]) -> Step:
    """The rate is 0, since kernels that add in any order would make two runs drift apart."""
    import torch

    optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)

    def step(scale: float) -> float:
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(scale)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    return step


def llama_model() -> Any:
    import torch
    import transformers

    torch.manual_seed(0)
    with torch.device("cuda"):
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(
            hidden_size=2048, intermediate_size=5632, num_hidden_layers=16, num_attention_heads=16, pad_token_id=0))


def llama() -> Step:
    import torch

    model = llama_model()
    tokens = torch.randint(32000, (8, 2048), device="cuda")

    def loss_of(scale: float) -> Any:
        batch = tokens[:, :int(1024 * scale)].contiguous()
        return model(batch, labels=batch, use_cache=False).loss

    return train(model, loss_of)


def resnet() -> Step:
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.resnet50().cuda()
    images, labels = torch.randn(256, 3, 224, 224, device="cuda"), torch.randint(1000, (256,), device="cuda")
    return train(model, lambda _: torch.nn.functional.cross_entropy(model(images), labels))


def generate() -> Step:
    import torch

    model = llama_model().bfloat16().eval()
    prompts = torch.randint(1, 32000, (256, 112), device="cuda")
    return lambda _: int(model.generate(prompts, attention_mask=torch.ones_like(prompts), min_new_tokens=16,
                                        max_new_tokens=16, do_sample=False).sum())


def stencil() -> Step:
    import cupy

    grids = [cupy.random.default_rng(seed).random((8192, 8192), dtype=cupy.float32) for seed in range(16)]
    return lambda _: sum(float((cupy.roll(grid, 1, 0) - grid).max()) for grid in grids)


def main() -> None:
    step = {"llama": llama, "resnet": resnet, "generate": generate, "stencil": stencil}[sys.argv[1]]()
    for scale in sys.argv[2:]:
        start = time.perf_counter_ns()
        result = step(float(scale))
        print(time.perf_counter_ns() - start, result, flush=True)


if __name__ == "__main__":
    main()
