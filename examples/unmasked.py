"""A Triton kernel that runs past its tensors, for the page on bad accesses."""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[misc]
def double(source: tl.tensor, target: tl.tensor, width: tl.constexpr) -> None:
    places = tl.program_id(0) * width + tl.arange(0, width)
    tl.store(target + places, tl.load(source + places) * 2)


source = torch.ones(100_000, device="cuda")
target = torch.empty_like(source)
double[(triton.cdiv(source.numel(), 1024),)](source, target, 1024)
print(target.sum())
