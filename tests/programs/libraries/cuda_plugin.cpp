// A library with a CUDA runtime of its own, which it uses from its constructor and its destructor too.

#include <cuda_runtime_api.h>

#include <cstdio>

extern "C" int use_gpu() {
  void* block = nullptr;
  if (const cudaError_t error = cudaMalloc(&block, 1000)) return error;
  return cudaFree(block);
}

namespace {

class HeldFromLoadToUnload {
 public:
  HeldFromLoadToUnload() noexcept { std::printf("constructor: %d\n", cudaMalloc(&block_, 1000)); }
  ~HeldFromLoadToUnload() { std::printf("destructor: %d\n", cudaFree(block_)); }

 private:
  void* block_ = nullptr;
};

const HeldFromLoadToUnload held;

}  // namespace

extern "C" void plugin_free_nothing() {
  int not_device_memory = 0;
  cudaFree(&not_device_memory);
}
