#include "tests/sim/driver/memory.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace sim {
namespace {

constexpr std::size_t largest_small_allocation = mebibyte;
constexpr std::size_t room_for_host_memory = 32 * gibibyte;
/// ThreadSanitizer leaves a program little more address space than this in one piece.
constexpr std::size_t largest_arena = 512 * gibibyte;

bool takes_device_memory(MemoryKind kind, const StreamPool* pool) {
  return kind == MemoryKind::device || (kind == MemoryKind::stream_ordered && !pool->on_host && !pool->is_managed);
}

/// Fresh zeros, at `address` unless that is null. Without huge pages, touching a byte commits little.
void* map_untouched(void* address, std::size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
  void* memory = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  madvise(memory, bytes, MADV_DONTDUMP);
  return memory;
}

template <class Ranges>
auto* range_containing(Ranges& ranges, CUdeviceptr address) {
  const auto after = ranges.upper_bound(address);
  auto* range = after == ranges.begin() ? nullptr : &std::prev(after)->second;
  return range && address - range->base < range->size ? range : nullptr;
}

}  // namespace

Memory::Memory(int devices, std::size_t bytes_per_device)
    : capacity_(bytes_per_device),
      used_(devices),
      // Twice the devices' memory, so that holes in the address space are not what makes an allocation fail.
      arena_size_(std::min(round_up(2 * bytes_per_device * devices, page_size) + room_for_host_memory, largest_arena)) {
  for (CUdevice device = 0; device < devices; ++device) stream_pools.push_back({device});
  if (void* memory = map_untouched(nullptr, arena_size_ + page_size)) {
    arena_ = round_up(address_of(memory), page_size);
    free_pages_.give(arena_, arena_size_);
  } else {
    arena_size_ = 0;
  }
}

Allocation* Memory::allocate(Context& context, MemoryKind kind, std::size_t bytes, StreamPool* pool) {
  if (bytes <= largest_small_allocation && !pool) return allocate_small(context, kind, bytes);
  Mapping* mapping = map(context, kind, bytes, pool);
  return mapping ? &place(*mapping, mapping->base, bytes) : nullptr;
}

Allocation* Memory::allocate_small(Context& context, MemoryKind kind, std::size_t bytes) {
  FreeRanges& holes = small_holes(context, kind);
  const std::size_t rounded = round_up(bytes, allocation_alignment);
  if (const CUdeviceptr base = holes.take(rounded)) return &place(*range_containing(mappings_, base), base, bytes);
  Mapping* page = map(context, kind, page_size);
  if (!page) return nullptr;
  page->holds_small_allocations = true;
  holes.give(page->base + rounded, page_size - rounded);
  return &place(*page, page->base, bytes);
}

void Memory::release(const Allocation& allocation) {
  Mapping& mapping = *allocation.mapping;
  const CUdeviceptr base = allocation.base;
  if (mapping.holds_small_allocations) {
    small_holes(*mapping.context, mapping.kind).give(base, round_up(allocation.size, allocation_alignment));
  }
  allocations_.erase(base);
  if (--mapping.allocations == 0) unmap(mapping);
}

void Memory::release_all(const Context& context) {
  for (auto next = allocations_.begin(); next != allocations_.end();) {
    const Allocation& allocation = (next++)->second;
    if (&allocation.context() == &context && allocation.kind() != MemoryKind::mapped) release(allocation);
  }
}

Mapping* Memory::map(Context& context, MemoryKind kind, std::size_t bytes, StreamPool* pool) {
  if (bytes > arena_size_) return nullptr;
  const std::size_t size = round_up(bytes, page_size);
  const CUdeviceptr base = free_pages_.take(size);
  if (!base) return nullptr;
  if (kind == MemoryKind::stream_ordered && !pool) pool = &stream_pools[context.device];
  const std::size_t reused = pool ? std::min(pool->kept, size) : 0;
  if (takes_device_memory(kind, pool) && !charge(context.device, size - reused)) {
    free_pages_.give(base, size);
    return nullptr;
  }
  if (pool) pool->kept -= reused;
  Mapping& mapping = mappings_[base] = {base, size, &context, kind, next_id_++};
  mapping.pool = pool;
  mapping.on_host = pool && pool->on_host;
  return &mapping;
}

void Memory::unmap(const Mapping& mapping) {
  const CUdeviceptr base = mapping.base;
  if (mapping.kind == MemoryKind::mapped) {
    mappings_.erase(base);
    return;
  }
  if (mapping.holds_small_allocations) small_holes(*mapping.context, mapping.kind).remove(base);
  if (mapping.file >= 0) {
    map_untouched(host_view(base), mapping.size);
    close(mapping.file);
  } else {
    madvise(host_view(base), mapping.size, MADV_DONTNEED);
  }
  if (mapping.pool && mapping.pool->threshold > 0) {
    mapping.pool->kept += mapping.size;
  } else if (takes_device_memory(mapping.kind, mapping.pool)) {
    refund(mapping.context->device, mapping.size);
  }
  free_pages_.give(base, mapping.size);
  mappings_.erase(base);
}

Allocation& Memory::place(Mapping& mapping, CUdeviceptr base, std::size_t bytes) {
  ++mapping.allocations;
  return allocations_[base] = {base, bytes, &mapping, next_id_++, 0, mapping.kind == MemoryKind::managed};
}

Mapping* Memory::imported_from(std::uint64_t inode) {
  for (auto& [base, mapping] : mappings_) {
    if (mapping.kind == MemoryKind::imported && mapping.inode == inode) return &mapping;
  }
  return nullptr;
}

std::size_t Memory::kept_alive(CUdevice device) const {
  std::size_t bytes = 0;
  for (const auto& [base, mapping] : mappings_) {
    if (mapping.kind != MemoryKind::imported || mapping.context->device != device) continue;
    struct stat status {};
    if (stat(mapping.exporters_file.c_str(), &status) != 0 || status.st_ino != mapping.inode) bytes += mapping.size;
  }
  return bytes;
}

Allocation* Memory::containing(CUdeviceptr address) { return range_containing(allocations_, address); }

Allocation* Memory::starting_at(CUdeviceptr base) {
  const auto found = allocations_.find(base);
  return found == allocations_.end() ? nullptr : &found->second;
}

void Memory::add_mapped(Context& context, CUdeviceptr base, std::size_t bytes) {
  place(mappings_[base] = {base, bytes, &context, MemoryKind::mapped, next_id_++}, base, bytes);
}

const ReservedRange* Memory::reserved_around(CUdeviceptr address) const { return range_containing(reserved, address); }

bool Memory::can_reach(CUdevice device, CUdeviceptr address, std::size_t bytes) const {
  const Mapping* mapping = range_containing(mappings_, address);
  if (!mapping || (mapping->kind == MemoryKind::mapped && !mapping->users.contains(device))) return false;
  const std::size_t room = mapping->base + mapping->size - address;
  return bytes <= room || (mapping->kind == MemoryKind::mapped && can_reach(device, address + room, bytes - room));
}

bool Memory::is_mapped(CUdeviceptr address, std::size_t bytes) const {
  const Mapping* mapping = range_containing(mappings_, address);
  if (!mapping || mapping->kind != MemoryKind::mapped) return false;
  const std::size_t room = mapping->base + mapping->size - address;
  return bytes <= room || is_mapped(address + room, bytes - room);
}

std::size_t Memory::stream_ordered_pages(const StreamPool& pool, bool of_graphs) const {
  std::size_t bytes = 0;
  for (const auto& [base, mapping] : mappings_) {
    if (mapping.pool == &pool && mapping.of_graph == of_graphs) bytes += mapping.size;
  }
  return bytes;
}

void Memory::trim(StreamPool& pool, std::size_t most) {
  if (pool.kept == 0) return;
  const std::size_t left = std::min(pool.kept, most - std::min(most, stream_ordered_pages(pool, false)));
  refund(pool.device, std::exchange(pool.kept, left) - left);
}

bool Memory::charge(CUdevice device, std::size_t bytes) {
  if (bytes > capacity_ - used_[device]) return false;
  used_[device] += bytes;
  return true;
}

FreeRanges& Memory::small_holes(const Context& context, MemoryKind kind) {
  return small_holes_.try_emplace({&context, kind}, page_size).first->second;
}

}  // namespace sim
