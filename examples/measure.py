"""Asking corral from inside a program: corral run -- python examples/measure.py"""

import ctypes

import corral

cuda = ctypes.CDLL("libcudart.so.13")
cuda.cudaSetDevice(0)
weights, scratch = ctypes.c_void_p(), ctypes.c_void_p()

with corral.phase("load"), corral.Span() as span:
    cuda.cudaMalloc(ctypes.byref(weights), ctypes.c_size_t(64 << 20))
    cuda.cudaMalloc(ctypes.byref(scratch), ctypes.c_size_t(32 << 20))
    cuda.cudaFree(scratch)

print("peak:", span.peak_bytes)
for allocations in span.alive():
    print("kept:", allocations)
print(corral.ledger())
