// Allocates in turn from two functions whose frames are alike, so that only one return address tells them apart.
// It keeps no frame pointers.

#include <cuda_runtime.h>

#include <cstdlib>

namespace {

[[gnu::noinline]] void allocate(std::size_t bytes) {
  void* block = nullptr;
  if (cudaMalloc(&block, bytes) != cudaSuccess) std::abort();
}

[[gnu::noinline]] void small_twin() { allocate(1024); }
[[gnu::noinline]] void large_twin() { allocate(4096); }

}  // namespace

int main(int count, char** arguments) {
  for (int round = count > 1 ? std::atoi(arguments[1]) : 1; round > 0; --round) {
    small_twin();
    large_twin();
  }
}
