// What a program has shown that it frees and asks for again. The pool keeps and shares memory on this evidence alone.
#pragma once

#include <algorithm>
#include <vector>

#include "base/units.hpp"

namespace corral::pool {

class Churn {
 public:
  /// Evidence is forgotten after between one and two times `memory`.
  explicit Churn(Time memory);

  // Every block above the small sizes, whoever serves it. A loop that has no near misses pays next to nothing here.
  void note_allocation(Bytes size) {
    if (lost_ == Time{}) return;
    asked_again_ += take(freed_, size);
    take(freed_again_, size);
  }
  void note_free(Bytes size, Time now) {
    freed_since_miss_ = true;
    if (lost_ == Time{}) return;
    note_activity(now);
    freed_ += size;
    freed_again_ += take(asked_again_, size);
    swing_ = std::max(swing_, freed_again_);
  }

  /// Memory has gone back to the driver.
  void note_release(Bytes size, Time now);

  struct Miss {
    Bytes size;        ///< Of the least chunk that would have served.
    Bytes largest;     ///< Any up to this size would have, by wasting some of itself.
    bool one_is_idle;  ///< Such a chunk.
    Bytes spare;       ///< Had the pool released nothing, what it could have kept beside the new chunk.
  };

  /// Returns whether such a chunk went back lately, and not for the first time: the new one is then worth keeping.
  bool note_miss(const Miss& miss, Time now);

  /// Whether near misses have cost enough to risk waste for.
  bool earns_sharing() const { return earns_sharing_; }

  /// The most memory that was lately freed, asked for again, and freed again.
  Bytes swing() const { return std::max(swing_, earlier_swing_); }

 private:
  static Bytes take(Bytes& from, Bytes most) {
    const Bytes taken = std::min(from, most);
    from -= taken;
    return taken;
  }
  void note_activity(Time now) {
    if (now >= period_end_) [[unlikely]] {
      begin_period(now);
    }
  }
  void begin_period(Time now);
  void note_near_miss(Bytes size, Time now);

  Time memory_;
  Time period_end_{};

  std::vector<Bytes> released_;  // The latest last.
  bool freed_since_miss_ = false;
  unsigned rounds_ = 0;

  Time lost_{};
  Time lost_this_round_{};
  Time last_near_miss_{};
  bool earns_sharing_ = false;

  Bytes freed_ = 0;
  Bytes asked_again_ = 0;
  Bytes freed_again_ = 0;
  Bytes swing_ = 0;
  Bytes earlier_swing_ = 0;
};

}  // namespace corral::pool
