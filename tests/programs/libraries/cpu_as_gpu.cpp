// A preload that makes a PyTorch without CUDA keep its tensors in the simulator's memory, and tell of them as a GPU's.
// Its autograd, optimizers and modules are the real ones. It is named as PyTorch's own allocator is.
#include <cuda_runtime_api.h>

#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "tests/programs/libraries/c10.hpp"

namespace {

struct Blocks {
  std::mutex mutex;
  std::map<void*, std::size_t> sizes;
  std::multimap<std::size_t, void*> unused;
  void* rest = nullptr;  // Of the latest segment.
  std::size_t left = 0;

  /// Small blocks share a segment, so that most need no call.
  void* make(std::size_t size) {
    constexpr std::size_t segment = 2 << 20, alignment = 64;
    void* block = nullptr;
    if (size > segment / 2) return cudaMalloc(&block, size) == cudaSuccess ? block : nullptr;
    if (std::align(alignment, size, rest, left) == nullptr) {
      if (cudaMalloc(&block, segment) != cudaSuccess) return nullptr;
      rest = block;
      left = segment;
    }
    left -= size;
    return std::exchange(rest, static_cast<char*>(rest) + size);
  }
};

Blocks& blocks() {
  static auto* const kept = new Blocks;
  return *kept;
}

}  // namespace

namespace c10 {

void* alloc_cpu(std::size_t size) {
  if (size == 0) return nullptr;
  const std::lock_guard lock(blocks().mutex);
  const auto cached = blocks().unused.extract(size);
  void* block = cached ? cached.mapped() : blocks().make(size);
  if (block == nullptr) {
    reportOutOfMemoryToProfiler(static_cast<std::int64_t>(size), 0, 0, {});
    throw std::bad_alloc();
  }
  blocks().sizes[block] = size;
  reportMemoryUsageToProfiler(block, static_cast<std::int64_t>(size), 0, 0, {});
  return block;
}

void free_cpu(void* block) {
  if (block == nullptr) return;
  const std::lock_guard lock(blocks().mutex);
  const std::size_t size = blocks().sizes.at(block);
  reportMemoryUsageToProfiler(block, -static_cast<std::int64_t>(size), 0, 0, {});
  blocks().unused.emplace(size, block);
}

}  // namespace c10
