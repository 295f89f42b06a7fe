// What a device's pools count: PyTorch's memory statistics, and how well reuse is going.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "base/units.hpp"

namespace corral::pool {

/// A quantity that rises and falls. Always, current == allocated - freed.
struct Gauge {
  std::uint64_t current = 0;
  std::uint64_t peak = 0;
  std::uint64_t allocated = 0;

  std::uint64_t freed() const { return allocated - current; }

  void rise(std::uint64_t amount) {
    allocated += amount;
    current += amount;
    if (current > peak) [[unlikely]] {
      peak = current;
    }
  }
  void fall(std::uint64_t amount) { current -= amount; }
};

enum class SizeClass : std::uint8_t { small, large };

/// A gauge kept for each size class and for both together, whose peak is not the sum of theirs.
struct Stat {
  Gauge all;
  std::array<Gauge, 2> by_class;

  Gauge& of(SizeClass size_class) { return by_class[static_cast<std::size_t>(size_class)]; }
  void rise(SizeClass size_class, std::uint64_t amount) {
    all.rise(amount);
    of(size_class).rise(amount);
  }
  void fall(SizeClass size_class, std::uint64_t amount) {
    all.fall(amount);
    of(size_class).fall(amount);
  }
};

/// Named as in torch.cuda.memory_stats(). requested <= allocated <= active <= reserved, and
/// reserved == active + inactive_split + the bytes of idle chunks.
struct Statistics {
  Stat requested_bytes, allocated_bytes, allocation;  ///< Blocks that the program holds.
  Stat active_bytes, active;                          ///< Those, and the pending ones.
  Stat reserved_bytes, segment;                       ///< Chunks.
  Stat inactive_split_bytes, inactive_split;          ///< Unused blocks in chunks that are in use.
  Gauge oversize_allocations, oversize_segments;      ///< In chunks too large to share.
  Gauge trappable_bytes;                              ///< Not PyTorch's: the most that the next frees could waste.
  std::uint64_t num_alloc_retries = 0;
  std::uint64_t num_ooms = 0;

  /// Calls `visit(name, stat)` for each Stat of `statistics`, const or not.
  static void for_each_stat(auto& statistics, auto visit) {
    visit("requested_bytes", statistics.requested_bytes);
    visit("allocated_bytes", statistics.allocated_bytes);
    visit("active_bytes", statistics.active_bytes);
    visit("reserved_bytes", statistics.reserved_bytes);
    visit("inactive_split_bytes", statistics.inactive_split_bytes);
    visit("allocation", statistics.allocation);
    visit("active", statistics.active);
    visit("segment", statistics.segment);
    visit("inactive_split", statistics.inactive_split);
  }

  bool adds_up() const {
    return requested_bytes.all.current <= allocated_bytes.all.current &&
           allocated_bytes.all.current <= active_bytes.all.current &&
           active_bytes.all.current + inactive_split_bytes.all.current <= reserved_bytes.all.current;
  }

  void reset_peaks() {
    const auto reset = [](Gauge& gauge) { gauge.peak = gauge.current; };
    for_each_stat(*this, [&](const char*, Stat& stat) {
      reset(stat.all);
      for (Gauge& gauge : stat.by_class) reset(gauge);
    });
    reset(oversize_allocations);
    reset(oversize_segments);
    reset(trappable_bytes);
  }
};

struct LimitRise {
  Time time;
  Bytes limit;
};

/// Whether the pool is earning its keep.
struct Health {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t forwarded = 0;  ///< Allocations left to the driver, which are neither.
  std::uint64_t puts = 0;
  std::uint64_t evictions = 0;
  Bytes hit_bytes = 0;
  std::uint64_t large_hits = 0;
  std::uint64_t largest_yet = 0;  ///< Misses that were larger than any before.
  std::uint64_t crowded = 0;      ///< Misses that had earned a chunk, and got none for want of room.
  std::uint64_t limit_rise_count = 0;
  std::vector<LimitRise> limit_rises;  ///< The latest.

  void note_limit(Time now, Bytes limit) {
    constexpr std::size_t kept = 64;
    if (!limit_rises.empty() && limit <= limit_rises.back().limit) return;
    ++limit_rise_count;
    if (limit_rises.size() == kept) limit_rises.erase(limit_rises.begin());
    limit_rises.push_back({now, limit});
  }

  std::uint64_t gets() const { return hits + misses; }
  double eviction_rate() const { return share(evictions, puts); }
  double unsatisfied_rate() const { return share(misses, gets()); }
};

}  // namespace corral::pool
