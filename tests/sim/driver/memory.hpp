// The unified address space: allocations inside mappings of whole pages, backed by lazily committed host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "tests/sim/driver/context.hpp"
#include "tests/sim/driver/free_ranges.hpp"
#include "tests/sim/machine.hpp"

namespace sim {

constexpr std::size_t page_size = 2 * mebibyte;
constexpr std::size_t allocation_alignment = 512;

constexpr std::size_t round_up(std::size_t bytes, std::size_t step) { return (bytes + step - 1) / step * step; }

inline void* host_view(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

enum class MemoryKind { device, stream_ordered, managed, pinned, imported, mapped };

struct ReservedRange {
  CUdeviceptr base;
  std::size_t size;
  void* start;  ///< Of the host's mapping, which is not aligned.
};

/// A pool for cudaMallocAsync.
struct StreamPool {
  CUdevice device;
  std::size_t threshold = 0;
  std::size_t kept = 0;
  bool on_host = false;
  bool is_managed = false;
};

struct Mapping {
  CUdeviceptr base;
  std::size_t size;
  Context* context;
  MemoryKind kind;
  std::uint64_t id;
  bool holds_small_allocations = false;
  bool of_graph = false;
  bool on_host = false;  ///< Though it is mapped, or stream-ordered.
  StreamPool* pool = nullptr;
  int allocations = 0;
  /// The memory file behind it, once it is shared with another process.
  int file = -1;
  std::uint64_t inode = 0;
  std::string exporters_file;  ///< The path of that process's descriptor, for imported memory.
  /// The devices that cuMemSetAccess has let in.
  std::set<CUdevice> users;
};

/// What a page of managed memory has been told.
struct Advice {
  bool read_mostly = false;
  CUdevice preferred = CU_DEVICE_INVALID;
  CUdevice accessed_by = CU_DEVICE_INVALID;
  CUdevice prefetched_to = CU_DEVICE_INVALID;
};

struct Allocation {
  CUdeviceptr base;
  /// As requested, not rounded.
  std::size_t size;
  Mapping* mapping;
  std::uint64_t id;
  unsigned host_flags = 0;
  bool sync_memops = false;
  /// A free has been accepted, and waits for the GPU.
  bool leaving = false;
  int opens = 0;
  std::map<CUdeviceptr, Advice> advice;  ///< By host page.

  MemoryKind kind() const { return mapping->kind; }
  bool is_pinned() const { return kind() == MemoryKind::pinned || mapping->on_host; }
  bool is_managed() const { return kind() == MemoryKind::managed || (mapping->pool && mapping->pool->is_managed); }
  Context& context() const { return *mapping->context; }
};

class Memory {
 public:
  Memory(int devices, std::size_t bytes_per_device);

  /// Null when memory has run out. Stream-ordered memory is from the device's default pool, unless another is given.
  Allocation* allocate(Context& context, MemoryKind kind, std::size_t bytes, StreamPool* pool = nullptr);
  void release(const Allocation& allocation);
  void release_all(const Context& context);

  /// The two halves of `allocate`, for memory laid out by another process. A mapping goes with its last allocation.
  Mapping* map(Context& context, MemoryKind kind, std::size_t bytes, StreamPool* pool = nullptr);
  Allocation& place(Mapping& mapping, CUdeviceptr base, std::size_t bytes);
  Mapping* imported_from(std::uint64_t inode);
  /// What is imported there, and has been freed by its exporter. NVML counts it as the importer's.
  std::size_t kept_alive(CUdevice device) const;

  /// What cuMemMap does. It outlives the context, which stands only for the device.
  void add_mapped(Context& context, CUdeviceptr base, std::size_t bytes);
  const ReservedRange* reserved_around(CUdeviceptr address) const;
  std::map<CUdeviceptr, ReservedRange> reserved;

  Allocation* containing(CUdeviceptr address);
  Allocation* starting_at(CUdeviceptr base);
  /// Whether a kernel may touch the range: the hardware knows pages, not allocations.
  bool can_reach(CUdevice device, CUdeviceptr address, std::size_t bytes) const;
  /// Whether mappings from cuMemMap fill the range. A copy may run across their seams.
  bool is_mapped(CUdeviceptr address, std::size_t bytes) const;
  /// Whether the address is the program's own memory, unknown to the driver.
  bool is_pageable(CUdeviceptr address) const { return address - arena_ >= arena_size_ && !reserved_around(address); }

  /// Accounts for device memory, with or without an address. False if it does not fit.
  bool charge(CUdevice device, std::size_t bytes);
  void refund(CUdevice device, std::size_t bytes) { used_[device] -= bytes; }
  std::size_t used(CUdevice device) const { return used_[device]; }
  /// The bytes in stream-ordered pages: graphs', or the others'.
  std::size_t stream_ordered_pages(const StreamPool& pool, bool of_graphs) const;
  /// Gives back what the pool keeps, until it has no more than `most` in all.
  void trim(StreamPool& pool, std::size_t most);
  /// Each device's default pool by its ordinal, and then those that were created.
  std::deque<StreamPool> stream_pools;
  std::size_t capacity() const { return capacity_; }

 private:
  Allocation* allocate_small(Context& context, MemoryKind kind, std::size_t bytes);
  FreeRanges& small_holes(const Context& context, MemoryKind kind);
  void unmap(const Mapping& mapping);

  std::size_t capacity_;
  std::vector<std::size_t> used_;
  std::size_t arena_size_;
  CUdeviceptr arena_ = 0;
  FreeRanges free_pages_;
  std::map<std::pair<const Context*, MemoryKind>, FreeRanges> small_holes_;
  std::map<CUdeviceptr, Mapping> mappings_;
  std::map<CUdeviceptr, Allocation> allocations_;
  std::uint64_t next_id_ = 1;
};

}  // namespace sim
