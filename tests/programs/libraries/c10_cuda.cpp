// A stand-in for PyTorch's caching allocator: segments of 64 MiB or more, from which it never takes a block back. With
// C10_CACHES, each block has a segment, which is kept for the next that fits until the cache is emptied.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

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

bool caches() { return std::getenv("C10_CACHES") != nullptr; }

std::map<void*, std::size_t> segments;
std::multimap<std::size_t, void*> cache;
void (*before_release)() = nullptr;

void release_cache() {
  for (const auto& [size, segment] : std::exchange(cache, {})) cudaFree(segment);
}

void* from_cache(std::int64_t size) {
  const std::lock_guard lock(allocating);
  void* block = nullptr;
  if (const auto kept = cache.lower_bound(size); kept != cache.end()) {
    block = cache.extract(kept).mapped();
  } else if (cudaMalloc(&block, size) == cudaSuccess || (release_cache(), cudaMalloc(&block, size) == cudaSuccess)) {
    segments[block] = size;
  } else {
    return c10::reportOutOfMemoryToProfiler(size, 0, 0, {}), nullptr;
  }
  return c10::reportMemoryUsageToProfiler(block, size, 0, 0, {}), block;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
namespace c10::cuda::CUDACachingAllocator {

struct NativeCachingAllocator {
  virtual void init() { std::abort(); }
  virtual void emptyCache(std::pair<unsigned long long, unsigned long long> pool) {
    if (pool.first != 0 || pool.second != 0) std::abort();
    if (before_release != nullptr) before_release();
    const std::lock_guard lock(allocating);
    release_cache();
  }
} native;

struct UnknownAllocator {
  virtual void emptyCache(int) { std::abort(); }
} unknown;

void* allocator = std::getenv("C10_UNKNOWN") != nullptr ? static_cast<void*>(&unknown) : &native;

}  // namespace c10::cuda::CUDACachingAllocator
// NOLINTEND(readability-identifier-naming)

/// Until `unlock_allocator`, as a thread of PyTorch's may while it waits for something.
extern "C" void lock_allocator() { allocating.lock(); }
extern "C" void unlock_allocator() { allocating.unlock(); }

/// As PyTorch takes a Python stack, while it records its history.
extern "C" void call_before_release(void (*function)()) { before_release = function; }

extern "C" void* tensor_new(std::int64_t size) {
  if (caches()) return from_cache(size);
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
  if (const std::lock_guard lock(allocating); caches()) cache.emplace(segments[block], block);
}
