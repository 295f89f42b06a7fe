// Built twice, with the same code at the same offsets. One frees what it allocates, and the other leaks it.

#include <cuda_runtime_api.h>

namespace {
volatile bool leaks = LEAKS;
}

extern "C" void step() {
  void* block = nullptr;
  cudaMalloc(&block, 1 << 20);
  cudaFree(leaks ? nullptr : block);
}
