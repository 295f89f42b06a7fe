// What a program has shown that it frees and asks for again. The pool keeps and shares memory on this evidence alone.
#pragma once

#include <algorithm>
#include <vector>

#include "pool/swing.hpp"

namespace corral::pool {

class Churn {
 public:
  /// Evidence is forgotten after between one and two times `memory`.
  explicit Churn(Time memory) : memory_(memory) {}

  // Every block above the small sizes, whoever serves it. A loop that has no near misses pays next to nothing here.
  void note_allocation(Bytes size) {
    if (lost_ != Time{}) swing_.note_allocation(size);
  }
  void note_free(Bytes size, Time now) {
    freed_since_miss_ = true;
    if (lost_ == Time{}) return;
    note_activity(now);
    swing_.note_free(size);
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
  Bytes swing() const { return swing_.bytes(); }

 private:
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
  Swing swing_;
};

}  // namespace corral::pool
