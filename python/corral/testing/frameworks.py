"""What frameworks keep for themselves, and which is no fault of a test's. None is imported unless the tests did so."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


def free_workspaces() -> None:
    """PyTorch keeps a tensor for cuBLAS from the first product on each stream, and makes it again when it is gone."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized() and hasattr(torch._C, "_cuda_clearCublasWorkspaces"):
        torch.cuda.synchronize()
        torch._C._cuda_clearCublasWorkspaces()


def free_plans() -> None:
    """CuPy keeps its latest FFT plans, each with a work area."""
    if (fft := sys.modules.get("cupy.fft")) is not None:
        fft.config.get_plan_cache().clear()


@contextmanager
def arrays_in_sight() -> Iterator[None]:
    """Turns CuPy's default pool off, so that each array is an allocation with a line of its own."""
    cupy = sys.modules.get("cupy")
    allocator = cupy.cuda.get_allocator() if cupy is not None else None
    if cupy is None or getattr(allocator, "__self__", None) is not cupy.get_default_memory_pool():
        yield
        return
    cupy.cuda.set_allocator(None)
    try:
        yield
    finally:
        cupy.cuda.set_allocator(allocator)
