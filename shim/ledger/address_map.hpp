// What is at an address: a block of one of this process's pools, or not. Frees, queries, copies and exports all
// ask here.
#pragma once

#include "base/live_list.hpp"
#include "pool/pool.hpp"
#include "shim/ledger/device.hpp"

namespace corral {

inline constexpr std::size_t most_contexts = 1024;  // No machine has the memory for so many.
inline constexpr std::size_t heaps_per_context = 6;

/// A pool, as the map knows it.
class Heap {
 public:
  Heap(Kind of, Device& on, unsigned serial, const pool::Policy& policy, pool::Upstream& upstream)
      : kind(of), device(on), number(serial), blocks(policy, on.account(of), upstream) {}

  /// Once its context has ended, the driver may give its addresses to someone else.
  virtual bool alive() = 0;

  /// Whether an address outside its chunks is still none of the driver's business.
  virtual bool surrounds(Address address) const = 0;

  const Kind kind;
  Device& device;
  const unsigned number;  ///< Differs from that of every other heap in the process.
  pool::Pool blocks;

 protected:
  ~Heap() = default;
};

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
  LiveList<Heap, 2 * most_contexts * heaps_per_context> heaps_;
};

}  // namespace corral
