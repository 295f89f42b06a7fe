// A framework's small blocks that are only added up: they have no stack and no role, and cost far less.
//
// Only a few are alive at a time. That is room enough for the temporaries of a loop, and whatever piles up fills it at
// once and is recorded from then on. So no figure by line or by role is ever short by more than those few.
#pragma once

#include <vector>

#include "base/hash.hpp"
#include "base/locks.hpp"
#include "pool/sites.hpp"
#include "report/rise.hpp"
#include "shim/sites/stack_table.hpp"

namespace corral {

class Unsampled {
 public:
  static constexpr Bytes largest = 1 * MiB;

  static constexpr std::uint64_t most_blocks = 64;
  static constexpr Bytes most_bytes = 4 * MiB;
  static constexpr std::uint8_t most_of_a_size = 24;  ///< So that a KV cache leaves room for the rest.

  static constexpr std::uint64_t length_of_pause = 1 << 16;  ///< In small blocks.
  static constexpr Bytes growth = 64;                        ///< A new high by this fraction begins one.

  /// `bytes` is kept at their sum. `recorded` is that of all other blocks.
  Unsampled(std::atomic<Bytes>& bytes, const std::atomic<Bytes>& recorded, const pool::Progress& progress)
      : bytes_(bytes), recorded_(recorded), progress_(progress) {}

  /// Only the first pool that is offered is sampled. `stack` stands for all these blocks.
  void offer(Library pool, report::StackId stack);

  /// The job is changing, or its blocks have roles to be learned. So every block is recorded for a while.
  void pause() { pause_.store(length_of_pause, std::memory_order_relaxed); }

  /// False if the block is to be recorded in full.
  bool add(Library pool, Address key, Bytes size) {
    if (pool != pool_.load(std::memory_order_relaxed)) return false;
    // Of two threads that do so at once, one may go uncounted.
    const Bytes total = recorded_.load(std::memory_order_relaxed) + bytes_.load(std::memory_order_relaxed) + size;
    if (total > bar_.load(std::memory_order_relaxed)) {
      bar_.store(total + total / growth, std::memory_order_relaxed);
      pause();
    }
    if (size > largest) return false;
    const std::uint64_t left = pause_.load(std::memory_order_relaxed);
    if (left > 0) pause_.store(left - 1, std::memory_order_relaxed);
    return left == 0 && insert(key, size);
  }
  /// False if it is none of these.
  bool remove(Address key) { return bytes_.load(std::memory_order_relaxed) > 0 && extract(key); }

  /// Whether that may only be of recorded blocks that took the place of unsampled ones, as in a ring buffer.
  bool may_explain(const report::Rise& rise) const;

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

 private:
  struct Slot {
    Address key = 0;
    std::uint32_t size = 0;  ///< 0 while it is free.
    std::uint32_t born = 0;  ///< The low bits of the progress.
  };
  struct alignas(64) Bucket : std::array<Slot, 4> {};
  static constexpr int bits = 6;
  static constexpr Bytes step = 512;  // Sizes within one count as the same.

  Bucket& bucket_of(Address key) { return buckets_[hash_address(key) >> (64 - bits)]; }
  std::uint8_t& count_of(Bytes size) { return by_size_[(size - 1) / step]; }
  bool insert(Address key, Bytes size);
  bool extract(Address key);
  void clear(Slot& slot);

  std::atomic<Bytes>& bytes_;
  const std::atomic<Bytes>& recorded_;
  const pool::Progress& progress_;
  std::atomic<Library> pool_{Library::unknown};
  std::atomic<Bytes> bar_{0};
  std::atomic<std::uint64_t> pause_{0};
  mutable SpinLock<> lock_;
  report::StackId stack_ = 0;
  std::uint64_t count_ = 0;
  std::array<std::uint64_t, 33> latest_free_{};  // In progress, by the bits in the block's age.
  std::array<Bucket, 1 << bits> buckets_{};
  std::array<std::uint8_t, largest / step> by_size_{};
};

}  // namespace corral
