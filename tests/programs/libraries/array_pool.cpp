// The native part of the stand-ins for CuPy and JAX, which is built under each one's name. The rest is in Python.
#include <cuda_runtime_api.h>

namespace {
const void* pjrt_table = nullptr;
}

extern "C" {

void* MemoryPool_grow(size_t size, bool is_managed) {
  void* block = nullptr;
  return (is_managed ? cudaMallocManaged(&block, size) : cudaMalloc(&block, size)) == cudaSuccess ? block : nullptr;
}

void MemoryPool_release(void* block) { cudaFree(block); }

void launch() { cudaLaunchKernel(&pjrt_table, {}, {}, nullptr, 0, nullptr); }

void offer(const void* table) { pjrt_table = table; }
const void* GetPjrtApi() { return pjrt_table; }
}
