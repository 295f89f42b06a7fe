// A loop that allocates its scratch space afresh in every round, as much library code does.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>

#include "check.hpp"

int main() {
  constexpr int rounds = 2000;
  check(cudaFree(nullptr));
  const auto start = std::chrono::steady_clock::now();

  unsigned long checksum = 0;
  for (int round = 0; round < rounds; ++round) {
    const std::size_t size = std::size_t{2 + round % 7U} << 20;
    unsigned char* scratch = nullptr;
    unsigned char last = 0;
    check(cudaMalloc(&scratch, size));
    check(cudaMemset(scratch + size - 1024, round, 1024));
    check(cudaMemcpy(&last, scratch + size - 1, 1, cudaMemcpyDeviceToHost));
    check(cudaFree(scratch));
    checksum = checksum * 31 + last;
  }

  const std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - start;
  std::printf("checksum %016lx\n", checksum);
  std::fprintf(stderr, "%.1f us a round\n", spent.count() / rounds);
}
