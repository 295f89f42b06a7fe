// How long a context's frees have waited, and how much sooner the program would have been done had they not.
#pragma once

#include <algorithm>
#include <atomic>

#include "base/units.hpp"

namespace corral {

class WaitTimes {
 public:
  void note_wait(Time start, Time end) {
    const Time::rep waited = (end - start).count(), ahead = ahead_;
    const Time::rep gained = std::clamp<Time::rep>(start.count() - latest_end_.exchange(end.count()), 0, ahead);
    ahead_ = ahead - gained + waited;
    to_gain_ += gained;
    waited_ += waited;
  }

  /// The program itself waits, so the host could be no further ahead than this.
  void note_own_wait() { ahead_.store(0, std::memory_order_relaxed); }

  Time waited() const { return Time(waited_.load(std::memory_order_relaxed)); }

  /// The host's time between waits that could have been spent during them instead.
  Time to_gain() const { return Time(to_gain_.load(std::memory_order_relaxed)); }

 private:
  std::atomic<Time::rep> waited_{0}, to_gain_{0};
  std::atomic<Time::rep> ahead_{0}, latest_end_{0};  // An estimate, which threads may spoil for each other.
};

}  // namespace corral
