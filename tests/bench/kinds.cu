// Rounds of allocating, using and freeing pinned, managed and stream-ordered memory: `kinds [kept]`. With `kept`, the
// program keeps its buffers, and raises the release threshold, which is the ceiling for any pool.
#include <cuda_runtime.h>

#include <cstdint>

#include "examples/check.hpp"
#include "tests/bench/timing.hpp"

namespace {

constexpr std::size_t MiB = 1 << 20;

__global__ void fill(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

void launch_on(void* block, std::size_t size) { fill<<<size / sizeof(float) / 256, 256>>>(static_cast<float*>(block)); }

template <class Allocate, class Use>
void time_rounds(const std::string& name, bool keeps, Allocate allocate, Use use, cudaError_t (*release)(void*)) {
  void* block = nullptr;
  if (keeps) check(allocate(&block));
  bench::time_calls(name, [&] {
    if (!keeps) check(allocate(&block));
    use(block);
    check(keeps ? cudaDeviceSynchronize() : release(block));
  });
  if (keeps) check(release(block));
}

void time_pinned_pairs(const std::string& name, bool keeps) {
  time_rounds(
      name, keeps, [](void** block) { return cudaMallocHost(block, 4 * MiB); }, [](void*) {}, cudaFreeHost);
}

void rounds_of(std::size_t size, bool keeps) {
  const std::string of = ", " + std::to_string(size / MiB) + " MiB";
  const auto pinned = [&](void** block) { return cudaMallocHost(block, size); };
  const auto managed = [&](void** block) { return cudaMallocManaged(block, size); };
  void* source = nullptr;
  check(cudaMalloc(&source, size));
  time_rounds(
      "pinned, with a copy" + of, keeps, pinned,
      [&](void* block) { check(cudaMemcpy(block, source, size, cudaMemcpyDefault)); }, cudaFreeHost);
  time_rounds(
      "managed, around a launch" + of, keeps, managed, [&](void* block) { launch_on(block, size); }, cudaFree);
  bench::time_calls("cudaMallocAsync, around a launch and a wait" + of, [&] {
    void* block = nullptr;
    check(cudaMallocAsync(&block, size, nullptr));
    launch_on(block, size);
    check(cudaFreeAsync(block, nullptr));
    check(cudaStreamSynchronize(nullptr));
  });
  if (size > 4 * MiB) return;
  const auto from_host = [&](void* block) {
    std::fill_n(static_cast<char*>(block), size, 1);
    launch_on(block, size);
  };
  time_rounds("managed, written by the host first" + of, keeps, managed, from_host, cudaFree);
}

/// As a solver's iteration: temporaries of several sizes, and perhaps a wait while some are live.
void time_temporaries(const std::string& name, bool waits) {
  bench::time_calls(name, [&] {
    constexpr std::size_t sizes[] = {64 * MiB, 4096, 16 * MiB, 64 * MiB};
    void* blocks[4];
    for (int index = 0; index < 4; ++index) {
      check(cudaMallocAsync(&blocks[index], sizes[index], nullptr));
      launch_on(blocks[index], 4096);
    }
    for (void* block : blocks) {
      check(cudaFreeAsync(block, nullptr));
      if (waits && block == blocks[1]) check(cudaStreamSynchronize(nullptr));
    }
  });
}

}  // namespace

int main(int count, char**) {
  const bool keeps = count > 1;
  check(cudaSetDevice(0));
  cudaMemPool_t pool = nullptr;
  std::uint64_t keep_everything = UINT64_MAX;
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  if (keeps) check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything));
  bench::end_turn("ready");
  time_pinned_pairs("pinned pair, 4 MiB", keeps);
  for (const std::size_t size : {4 * MiB, 64 * MiB}) rounds_of(size, keeps);
  time_temporaries("cudaMallocAsync, four temporaries and a wait", true);
  time_temporaries("cudaMallocAsync, four temporaries and no wait", false);
  time_pinned_pairs("pinned pair, 4 MiB, after those", keeps);
}
