// The one rule for what is kept of freed memory, by corral's pools and by the driver's: as much as the program has
// lately freed and asked for again.
#pragma once

#include <algorithm>
#include <utility>

#include "pool/policy.hpp"

namespace corral::pool {

/// What is allowed beyond `bytes` in use, since blocks of several sizes never pack exactly.
constexpr Bytes margin_for(Bytes bytes) { return bytes / 16 + 48 * MiB; }

/// Takes up to `most` out of `from`, and returns how much.
constexpr Bytes take(Bytes& from, Bytes most) {
  const Bytes taken = std::min(from, most);
  from -= taken;
  return taken;
}

class Demand {
 public:
  explicit Demand(Time idle_time) : idle_time_(idle_time) {}

  void note_allocation(Bytes size) {
    churn_ = std::max(churn_, freed_again_);
    asked_again_ += take(freed_, size);
    take(freed_again_, size);
    live_ += size;
  }

  void note_free(Bytes size) {
    peak_ = std::max(peak_, live_);
    take(live_, size);
    freed_ += size;
    freed_again_ += take(asked_again_, size);
  }

  /// An allocation has found memory kept, but only in chunks of other sizes.
  void note_miss(Bytes size) { misses_ += covers(size) ? 1 : 0; }

  /// Forgets what has left the window. It need not be called for every allocation.
  void pass_time(Time now) {
    if (now >= peak_end_) {
      earlier_peak_ = std::exchange(peak_, 0);
      peak_end_ = now + idle_time_;
    }
    if (now < window_end_) return;
    const Time window = idle_time_ * 10;
    earlier_churn_ = now - window_end_ < window ? churn_ : 0;
    churn_ = freed_ = asked_again_ = freed_again_ = 0;
    if (!earns_sharing() || earlier_churn_ == 0) misses_ = 0;
    window_end_ = now + window;
  }

  /// The most that was freed and asked for again, twice, in this window or the one before. Once is no loop: a framework
  /// that empties its cache does that.
  Bytes churn() const { return std::max(churn_, earlier_churn_); }

  /// Whether a block of this size, asked for now, is part of that.
  bool covers(Bytes size) const { return size <= round_up(std::max(churn(), freed_again_), page); }

  /// Whether the loop has missed so often in one window that splitting chunks is worth the holes. A miss takes about
  /// 0.2 ms. This lasts as long as the loop.
  bool earns_sharing() const { return misses_ >= 100; }

  /// The idle bytes that would let the program return to its recent peak, as far as churn has earned them.
  Bytes worth_keeping() const {
    const Bytes peak = std::max(peak_, earlier_peak_);
    return churn() > 0 && peak > 0 ? std::min(churn(), less(peak, live_)) + margin_for(std::min(churn(), peak)) : 0;
  }

  /// The same for one of the driver's pools, whose release threshold counts used memory too, and acts in steps.
  /// Through a steady loop it stays at one value, as it should: each change is a call of the driver.
  Bytes release_threshold(std::optional<Bytes> max_idle) const {
    constexpr Bytes step = 32 * MiB;
    const Bytes idle = worth_keeping();
    if (idle == 0) return 0;
    const Bytes wanted = round_up(live_ + idle, step);
    return max_idle && *max_idle < wanted - live_ ? (live_ + *max_idle) / step * step : wanted;
  }

 private:
  Time idle_time_;
  Time window_end_{};
  Time peak_end_{};
  Bytes live_ = 0;
  Bytes peak_ = 0, earlier_peak_ = 0;  // The most that was live at a free, in this idle time and the one before.
  std::uint64_t misses_ = 0;

  // A loop's bytes pass through these in turn.
  Bytes freed_ = 0, asked_again_ = 0, freed_again_ = 0;
  Bytes churn_ = 0, earlier_churn_ = 0;
};

}  // namespace corral::pool
