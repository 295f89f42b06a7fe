// Tells the first time that a kernel or a graph is used, which is when the driver may take memory for it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/hash.hpp"

namespace corral {

/// It has no lock, and a fixed size. A key that finds no room counts as seen.
class FirstSight {
 public:
  bool is_first(std::uint64_t key) {
    const auto [bucket, mark] = place_of(key);
    for (const auto& slot : bucket) {
      if (slot.load(std::memory_order_relaxed) == mark) return false;
    }
    for (auto& slot : bucket) {
      if (std::uint32_t empty = 0;
          slot.load(std::memory_order_relaxed) == 0 && slot.compare_exchange_strong(empty, mark))
        return true;
    }
    return false;
  }

  /// The driver may give a handle out again.
  void forget(std::uint64_t key) {
    const auto [bucket, mark] = place_of(key);
    for (auto& slot : bucket) {
      if (slot == mark) slot = 0;
    }
  }

  /// A context has ended, and another may load the same code.
  void clear() {
    for (Bucket& bucket : buckets_) {
      for (auto& slot : bucket) slot.store(0, std::memory_order_relaxed);
    }
  }

  /// Some keys have come to stand for other things, and it is not known which.
  void doubt() {
    clear();
    repeats_ = true;
  }
  /// Whether a first sight may be of something that was seen before, and so may come again and again.
  bool repeats() const { return repeats_; }

 private:
  using Bucket = std::array<std::atomic<std::uint32_t>, 8>;
  static constexpr int bits = 12;

  std::pair<Bucket&, std::uint32_t> place_of(std::uint64_t key) {
    const std::uint64_t hash = key * golden;
    return {buckets_[hash >> (64 - bits)], static_cast<std::uint32_t>(hash >> (32 - bits)) | 1};
  }

  alignas(64) std::array<Bucket, 1 << bits> buckets_{};
  std::atomic<bool> repeats_{false};
};

}  // namespace corral
