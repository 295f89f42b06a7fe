"""Planted bugs in the use of libraries and frameworks: `bugs.py NAME`. Each ends with status 0 unless CUDA says no."""

import sys

SHIFT = 'extern "C" __global__ void shift(float* to, const float* from) { to[threadIdx.x] = from[threadIdx.x + 1]; }'
SCALE = 'extern "C" __global__ void scale(float* data) { data[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }'


def uncached_cupy():
    import cupy

    cupy.cuda.set_allocator(None)
    return cupy


def multiply(cupy, rows, leading, product):
    """Two 256 by 256 matrices, of which cuBLAS is told that the first has this shape."""
    from cupy_backends.cuda.libs import cublas
    import numpy

    left, right = cupy.ones((256, 256), "f"), cupy.ones((256, 256), "f")
    one, zero = numpy.ones(1, "f"), numpy.zeros(1, "f")
    cublas.sgemm(cupy.cuda.device.get_cublas_handle(), 0, 0, rows, 256, 256, one.ctypes.data, left.data.ptr, leading,
                 right.data.ptr, 256, zero.ctypes.data, product.data.ptr, rows)
    cupy.cuda.runtime.deviceSynchronize()


def cublas_leading():
    cupy = uncached_cupy()
    multiply(cupy, 256, 260, cupy.empty((256, 256), "f"))


def cublas_output():
    cupy = uncached_cupy()
    multiply(cupy, 256, 256, cupy.empty((255, 256), "f"))


def cupy_neighbour():
    cupy = uncached_cupy()
    source, target = cupy.ones(1024, "f"), cupy.empty(1024, "f")
    cupy.RawKernel(SHIFT, "shift")((1,), (1024,), (target, source))
    cupy.cuda.runtime.deviceSynchronize()


def cupy_unchecked_tail():
    cupy = uncached_cupy()
    data = cupy.ones(1000, "f")
    cupy.RawKernel(SCALE.replace("*=", "="), "scale")((4,), (256,), (data,))
    cupy.cuda.runtime.deviceSynchronize()


def triton_unmasked():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def double(source, target, width: tl.constexpr):
        places = tl.program_id(0) * width + tl.arange(0, width)
        tl.store(target + places, tl.load(source + places) * 2)

    source = torch.ones(100_000, device="cuda")
    double[(triton.cdiv(source.numel(), 1024),)](source, torch.empty_like(source), 1024)
    torch.cuda.synchronize()


def torch_shrunk_storage():
    import torch

    weights = torch.ones(1 << 16, device="cuda")
    weights.untyped_storage().resize_(1 << 17)
    weights.mul_(2)
    torch.cuda.synchronize()


def torch_index():
    import torch

    torch.ones(1000, device="cuda")[torch.tensor([1000], device="cuda")]
    torch.cuda.synchronize()


def torch_kept_pointer():
    """An extension keeps the pointer of a tensor that Python has let go."""
    import cupy
    import torch

    pointer = torch.ones(1024, device="cuda").data_ptr()
    cupy.RawKernel(SCALE, "scale")((4,), (256,), (cupy.uint64(pointer),))
    torch.cuda.synchronize()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
