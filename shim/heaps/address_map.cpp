#include "shim/heaps/address_map.hpp"

namespace corral {

void AddressMap::add(Heap& heap) {
  const std::lock_guard lock(mutex_);
  if (!heaps_.full()) heaps_.add(heap);
}

void AddressMap::remove(Heap& heap) {
  const std::lock_guard lock(mutex_);
  heaps_.remove(heap);
}

AddressMap::Found AddressMap::find(Address address, const std::function<void(pool::Block&)>& change) const {
  // The driver counts its buffer ids up from 1, so it never reaches these.
  constexpr std::uint64_t pooled_ids = 1ULL << 62;
  for (Heap& heap : heaps_) {
    if (!heap.blocks.may_have_blocks() || !heap.context.alive()) continue;
    Found found{.heap = &heap};
    found.ownership = heap.blocks.with_block(address, [&](pool::Block& block) {
      if (change) change(block);
      // Serial numbers are an account's own.
      const std::uint64_t id = pooled_ids | block.serial << 12 | heap.device.ordinal % 256 << 4 | index_of(heap.kind);
      found = {{}, &heap, block.address, block.requested, id, block.sync_memops};
    });
    if (found.ownership != pool::Ownership::foreign) return found;
    if (heap.surrounds(address)) return {pool::Ownership::invalid, &heap};
  }
  return {};
}

void AddressMap::walk(const Device& device, const std::function<void(const pool::ChunkView&)>& visit) const {
  for (const Heap& heap : heaps_) {
    if (&heap.device == &device && heap.kind == Kind::device) heap.blocks.walk(visit);
  }
}

[[gnu::noinline]] AddressMap::Freeing AddressMap::begin_free_elsewhere(Address address, std::pair<Kind, Kind> either,
                                                                       const Heap* asked) const {
  for (Heap& heap : heaps_) {
    if ((heap.kind != either.first && heap.kind != either.second) || !heap.context.alive()) continue;
    const Freeing found{&heap, &heap != asked ? heap.blocks.begin_free(address) : pool::Freeing{}};
    if (found.block.ownership != pool::Ownership::foreign) return found;
    if (heap.surrounds(address)) return {&heap, {pool::Ownership::invalid}};
  }
  return {};
}

}  // namespace corral
