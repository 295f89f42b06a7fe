#include "shim/ledger/address_map.hpp"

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
  constexpr std::uint64_t pooled_ids = 1ULL << 62, imported_ids = 1ULL << 61;
  for (Heap& heap : heaps_) {
    if (!heap.blocks.may_have_blocks() || !heap.alive()) continue;
    Found found{.heap = &heap};
    found.ownership = heap.blocks.with_block(address, [&](pool::Block& block) {
      if (change) change(block);
      const std::uint64_t id = pooled_ids | block.serial << 12 | heap.number % 4096;
      found = {{}, &heap, block.address, block.requested, id, block.sync_memops};
    });
    if (found.ownership != pool::Ownership::foreign) return found;
    if (heap.surrounds(address)) return {pool::Ownership::invalid, &heap};
  }
  if (opened_.load(std::memory_order_relaxed) == 0) return {};
  const std::lock_guard lock(mutex_);
  const auto after = imports_.upper_bound(address);
  const Import* import = after != imports_.begin() ? &std::prev(after)->second : nullptr;
  if (import == nullptr || address - import->address >= import->size) return {};
  return {pool::Ownership::block, nullptr, import->address, import->size, imported_ids | import->serial};
}

[[gnu::noinline]] AddressMap::Freeing AddressMap::begin_free_elsewhere(Address address, std::pair<Kind, Kind> either,
                                                                       const Heap* asked) const {
  for (Heap& heap : heaps_) {
    if ((heap.kind != either.first && heap.kind != either.second) || !heap.alive()) continue;
    const Freeing found{&heap, &heap != asked ? heap.blocks.begin_free(address) : pool::Freeing{}};
    if (found.block.ownership != pool::Ownership::foreign) return found;
    if (heap.surrounds(address)) return {&heap, {pool::Ownership::invalid}};
  }
  return {};
}

void AddressMap::open(Import import) {
  const std::lock_guard lock(mutex_);
  import.serial = ++opened_;
  import.opens = 0;
  ++imports_.try_emplace(import.address, import).first->second.opens;
}

std::optional<Import> AddressMap::close(Address address) {
  const std::lock_guard lock(mutex_);
  const auto entry = imports_.find(address);
  if (entry == imports_.end()) return std::nullopt;
  const Import import = entry->second;
  if (--entry->second.opens == 0) imports_.erase(entry);
  return import;
}

void AddressMap::forget_imports(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(imports_, [&](const auto& entry) { return entry.second.context == context; });
}

}  // namespace corral
