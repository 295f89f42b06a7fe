// How much one of the driver's own pools should keep: what is live, and what churn has earned.
#pragma once

#include "pool/policy.hpp"
#include "pool/swing.hpp"

namespace corral::pool {

class ReleaseThreshold {
 public:
  /// The driver's pools grow and shrink by this much.
  static constexpr Bytes step = 32 * MiB;

  explicit ReleaseThreshold(const Policy& policy) : idle_time_(policy.idle_time), max_idle_(policy.max_idle) {}

  void note_allocation(Bytes size, Time now) {
    pass_time(now);
    live_ += size;
    peak_ = std::max(peak_, live_);
    swing_.note_allocation(size);
    earned_ = swing_.bytes();
  }

  void note_free(Bytes size, Time now) {
    pass_time(now);
    latest_free_ = now;
    live_ -= std::min(live_, size);
    swing_.note_free(size);
  }

  void pass_time(Time now) {
    if (now - latest_free_ >= idle_time_) swing_ = {};
    if (now >= period_end_) {
      swing_.begin_period();
      earlier_peak_ = std::exchange(peak_, live_);
      period_end_ = now + idle_time_;
    }
    earned_ = std::min(earned_, swing_.bytes());
  }

  /// 0 while nothing is earned. It allows for holes, since a threshold that is a little short costs a release in every
  /// round. Through a loop it stays at the loop's peak, since each change is a call of the driver.
  Bytes bytes() const {
    if (earned_ == 0) return 0;
    const Bytes needed = std::min(live_ + earned_, std::max(peak_, earlier_peak_));
    const Bytes wanted = round_up(needed + earned_ / 8, step) + step;
    return max_idle_ && *max_idle_ < wanted - live_ ? (live_ + *max_idle_) / step * step : wanted;
  }

 private:
  Time idle_time_;
  std::optional<Bytes> max_idle_;
  Swing swing_;
  Bytes live_ = 0;
  Bytes peak_ = 0, earlier_peak_ = 0;  // Of what was live, in this period and the one before.
  Bytes earned_ = 0;
  Time latest_free_{};
  Time period_end_{};
};

}  // namespace corral::pool
