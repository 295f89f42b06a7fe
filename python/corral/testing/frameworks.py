"""What frameworks keep for themselves, and which is no fault of a test's. None is imported unless the tests did so."""

import sys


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
