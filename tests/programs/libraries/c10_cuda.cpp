// A stand-in for PyTorch's caching allocator: segments of 64 MiB or more, from which it never takes a block back.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "tests/programs/libraries/c10.hpp"

namespace {

std::mutex allocating;
char* unused = nullptr;
std::size_t left = 0;

/// As in a build that has no profiler.
bool is_silent() { return std::getenv("C10_SILENT") != nullptr; }

/// Each block then has a segment of its own, which goes with it.
bool is_exact() { return std::getenv("C10_EXACT") != nullptr; }

bool is_uncached() {
  const char* value = std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
  return value != nullptr && *value == '1';
}

}  // namespace

extern "C" void* tensor_new(std::int64_t size) {
  if (void* block = nullptr; is_uncached()) return cudaMalloc(&block, size) == cudaSuccess ? block : nullptr;
  const std::lock_guard lock(allocating);
  if (const auto wanted = static_cast<std::size_t>(size); wanted > left) {
    const std::size_t segment = std::max(wanted, is_exact() ? 0 : std::size_t{64} << 20);
    void* fresh = nullptr;
    for (int tries = 1; cudaMalloc(&fresh, segment) != cudaSuccess; ++tries) {
      if (tries == 2) return c10::reportOutOfMemoryToProfiler(size, 0, 0, {}), nullptr;
    }
    unused = static_cast<char*>(fresh);
    left = segment;
  }
  left -= size;
  if (!is_silent()) c10::reportMemoryUsageToProfiler(unused + left, size, 0, 0, {});
  return unused + left;
}

/// The newer of the variables that hold its options, which a release that reads it has among its constants.
extern "C" const char* options_variable() { return "PYTORCH_ALLOC_CONF"; }

extern "C" void* tensor_in_order(std::int64_t size) {
  void* block = nullptr;
  return cudaMallocAsync(&block, size, nullptr) == cudaSuccess ? block : nullptr;
}

extern "C" void tensor_delete(void* block, std::int64_t size) {
  if (is_uncached() && cudaFree(block) != cudaSuccess) std::abort();
  if (!is_uncached() && !is_silent()) c10::reportMemoryUsageToProfiler(block, -size, 0, 0, {});
  if (is_exact()) cudaFree(block);
}
