// What is at an address: a block of one of this process's heaps, or not. Frees, queries, copies and exports all
// ask here.
#pragma once

#include "shim/heaps/heap.hpp"

namespace corral {

class AddressMap {
 public:
  void add(Heap& heap);
  void remove(Heap& heap);

  /// A heap whose context ended at exit stays listed, so that the report shows what the program left.
  const auto& heaps() const { return heaps_; }

  struct Found {
    pool::Ownership ownership = pool::Ownership::foreign;
    Heap* heap = nullptr;  ///< Whose chunk it lies in.
    Address start = 0;     ///< These describe the block, if there is one.
    Bytes size = 0;
    std::uint64_t id = 0;  ///< Never repeats, and is none that the driver gives.
    bool sync_memops = false;
  };

  /// `change` is called on a pool's block, under its lock.
  Found find(Address address, const std::function<void(pool::Block&)>& change = {}) const;

  /// Shows each chunk of the device's own memory.
  void walk(const Device& device, const std::function<void(const pool::ChunkView&)>& visit) const;

  struct Freeing {
    Heap* heap = nullptr;
    pool::Freeing block;
  };

  /// Begins a free in whichever heap of either kind has the address, asking `likely` first.
  Freeing begin_free(Address address, std::pair<Kind, Kind> either, Heap* likely) const {
    // Built in place: copying what the pool has only just written would stall the processor.
    Freeing found = likely != nullptr ? Freeing{likely, likely->blocks.begin_free(address)} : Freeing{};
    if (found.block.ownership == pool::Ownership::foreign) found = begin_free_elsewhere(address, either, likely);
    return found;
  }

 private:
  Freeing begin_free_elsewhere(Address address, std::pair<Kind, Kind> either, const Heap* asked) const;

  Mutex<> mutex_;
  LiveList<Heap, 2 * most_contexts * std::tuple_size_v<decltype(ContextHeaps::all)>> heaps_;
};

}  // namespace corral
