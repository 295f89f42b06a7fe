// How many idle bytes are worth keeping, learnt from regret.
#pragma once

#include <algorithm>
#include <optional>

#include "pool/units.hpp"

namespace corral::pool {

/// Starts low, so that memory which a program gives up once goes back at once. Whatever is evicted and then asked
/// for again is added to the limit, so a loop settles in its second round. What then lies unused is taken off again.
class IdleLimit {
 public:
  static constexpr Bytes floor = 128 * MiB;

  IdleLimit(std::optional<Bytes> fixed, Time memory)
      : limit_(fixed.value_or(floor)), learns_(!fixed), memory_(memory) {}

  Bytes bytes() const { return limit_; }

  void note_eviction(Bytes size, Time now) {
    forget_by(now);
    evicted_ += size;
    last_eviction_ = now;
  }

  /// The limit rises by what recent evictions are to blame for, but no further than `ceiling`.
  void note_miss(Bytes size, Time now, Bytes ceiling) {
    forget_by(now);
    const Bytes regretted = std::min(size, evicted_);
    evicted_ -= regretted;
    if (learns_) limit_ = std::max(limit_, std::min(limit_ + regretted, ceiling));
  }

  void note_expiry(Bytes size) {
    if (learns_) limit_ -= std::min(size, limit_ - floor);
  }

 private:
  void forget_by(Time now) {
    if (now - last_eviction_ > memory_) evicted_ = 0;
  }

  Bytes limit_;
  bool learns_;
  Time memory_;
  Bytes evicted_ = 0;
  Time last_eviction_{};
};

}  // namespace corral::pool
