// A loop that takes pinned and stream-ordered buffers afresh for each batch.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>

#include "check.hpp"

int main() {
  constexpr int rounds = 500;
  constexpr std::size_t size = 4 << 20;
  check(cudaFree(nullptr));
  const auto start = std::chrono::steady_clock::now();

  for (int round = 0; round < rounds; ++round) {
    void *staging = nullptr, *batch = nullptr;
    check(cudaMallocHost(&staging, size));
    check(cudaMallocAsync(&batch, size, nullptr));
    check(cudaMemcpyAsync(batch, staging, size, cudaMemcpyHostToDevice));
    check(cudaFreeAsync(batch, nullptr));
    check(cudaStreamSynchronize(nullptr));
    check(cudaFreeHost(staging));
  }

  const std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - start;
  std::printf("%.1f us a round\n", spent.count() / rounds);
}
