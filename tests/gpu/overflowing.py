"""Jobs that run out of memory unless corral makes room: `overflowing.py NAME`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from jobs import seeded_torch, show


def fill_up(allocate, free_bytes):
    """Leaves the GPU to the cache of the pool that `allocate` uses."""
    blocks = []
    for mib in 4096, 256, 16, 1:  # Between the last two, PyTorch would take 20 MiB.
        while free_bytes() > (mib + 8) << 20:
            blocks.append(allocate(mib << 20))


def join_group(torch):
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)


def starved_libraries(run=lambda work: work()):
    import cupy

    torch = seeded_torch()
    matrix = torch.randn(1024, 1024, device="cuda")
    for work in (lambda: matrix @ matrix, lambda: torch.fft.fft2(matrix[:1000, :991]),
                 lambda: torch.linalg.svdvals(matrix[:80, :80]), lambda: cupy.ones(1 << 28),
                 lambda: (join_group(torch), torch.distributed.all_reduce(matrix))):
        fill_up(lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"), lambda: torch.cuda.mem_get_info()[0])
        run(work)
        torch.cuda.synchronize()
    torch.distributed.destroy_process_group()


def starved_on_a_thread():
    with ThreadPoolExecutor(1) as worker:
        starved_libraries(lambda work: worker.submit(work).result())


def starved_pytorch():
    import cupy

    torch = seeded_torch()
    torch.ones(1, device="cuda")
    fill_up(cupy.cuda.alloc, lambda: torch.cuda.mem_get_info()[0])
    assert torch.ones(1 << 28, device="cuda")[-1] == 1


def wide_network(wrap=lambda model: model):
    torch = seeded_torch()
    with torch.device("cuda"):
        layers = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(12)))
        inputs = torch.randn(4096, 4096)
    model, optimizer = wrap(layers), torch.optim.AdamW(layers.parameters(), fused=True)
    for _ in range(6):
        model(inputs).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    for layer in layers:
        show(layer.weight.detach().cpu().numpy())


def wide_network_with_nccl():
    torch = seeded_torch()
    join_group(torch)
    wide_network(torch.nn.parallel.DistributedDataParallel)
    torch.distributed.destroy_process_group()


def many_grids():
    import cupy

    grids = [cupy.arange(1 << 25, dtype=cupy.int32) * factor for factor in range(24)]
    for _ in range(3):
        for index, grid in enumerate(grids):
            grid += cupy.roll(grids[index - 1], 1)
    for grid in grids:
        show(grid.get())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
