"""Runs PyTorch out of memory while half of the GPU holds no tensor, for the page on running out."""

import torch

GIB = 1 << 30


def tensor(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


count = torch.cuda.mem_get_info()[0] // GIB - 2
scratch = [tensor(GIB) for _ in range(count)]
del scratch
halves = [tensor(GIB // 2) for _ in range(2 * count)]
kept = halves[::2]
del halves
result = tensor(4 * GIB)
