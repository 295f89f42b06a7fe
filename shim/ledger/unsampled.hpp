// A framework's small blocks that are only added up: they have no stack and no role, and cost far less.
//
// That is good enough for blocks that soon go again. When more of them than before outlive a window, as in a leak,
// every block is recorded in full for four times as long as the last time. So a leak loses only a few blocks to this.
#pragma once

#include <vector>

#include "base/hash.hpp"
#include "base/locks.hpp"
#include "pool/event.hpp"
#include "shim/sites/stack_table.hpp"

namespace corral {

class Unsampled {
 public:
  static constexpr Bytes largest = 1 * MiB;
  static constexpr Bytes share = 64;  ///< Together they stay below this fraction of the memory in use.

  // These count small blocks.
  static constexpr std::uint64_t warm_up = 1 << 16;
  static constexpr std::uint64_t window = 1 << 13;
  static constexpr std::uint64_t usual_survivors = 16;

  /// `bytes` is kept at their sum.
  explicit Unsampled(std::atomic<Bytes>& bytes) : bytes_(bytes) {}

  /// Only the first pool that is offered is sampled. `stack` stands for all these blocks.
  void offer(Library pool, report::StackId stack);

  /// False if the block is to be recorded in full.
  bool add(Library pool, Address key, Bytes size, Bytes in_use) {
    if (size > largest || pool != pool_.load(std::memory_order_relaxed)) return false;
    // Of two threads that do so at once, one may go uncounted.
    const std::uint64_t pause = pause_.load(std::memory_order_relaxed);
    if (pause > 0) pause_.store(pause - 1, std::memory_order_relaxed);
    return pause == 0 && !is_leaking.load(std::memory_order_relaxed) && insert(key, size, in_use / share);
  }
  /// False if it is none of these.
  bool remove(Address key) { return bytes_.load(std::memory_order_relaxed) > 0 && extract(key); }

  struct Sum {
    report::Role role() const {
      return row_of(pool).has_tensors && StackTable::shown(stack) != 0 ? report::Role::other : report::Role::none;
    }

    Library pool = Library::unknown;
    report::StackId stack = 0;
    std::uint64_t count = 0;
    Bytes bytes = 0;
  };
  Sum sum() const;
  std::vector<pool::Event> live() const;

  /// While a leak is suspected every block is recorded, so that it does not seem to have stopped.
  std::atomic<bool> is_leaking{false};

 private:
  struct Slot {
    Address key = 0;
    std::uint32_t size = 0;  ///< 0 while it is free.
    bool is_old = false;
  };
  struct alignas(64) Bucket : std::array<Slot, 4> {};
  static constexpr int bits = 11;

  Bucket& bucket_of(Address key) { return buckets_[hash_address(key) >> (64 - bits)]; }
  bool insert(Address key, Bytes size, Bytes most);
  bool extract(Address key);
  void set(Slot& slot, Slot to);
  void end_window();

  std::atomic<Bytes>& bytes_;
  std::atomic<Library> pool_{Library::unknown};
  std::atomic<std::uint64_t> pause_{warm_up};
  mutable SpinLock<> lock_;
  std::vector<Bucket> buckets_;
  report::StackId stack_ = 0;
  std::uint64_t count_ = 0, made_ = 0;
  std::uint64_t latest_pause_ = warm_up, most_survivors_ = usual_survivors;
};

}  // namespace corral
