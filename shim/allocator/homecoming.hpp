// When what has been spilled should come back: once the job has done without the room for a while. A return that is
// soon undone teaches it to wait longer, or to leave more room.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "base/units.hpp"

namespace corral {

class Homecoming {
 public:
  /// `peak` is the most that has been in use since the look before.
  void look(Time now, Bytes peak) {
    while (!peaks_.empty() && peaks_.back().second <= peak) peaks_.pop_back();
    peaks_.emplace_back(now, peak);
    while (now - peaks_.front().first > window_) peaks_.pop_front();
  }

  /// The job has run out with `in_use` bytes in use, of the `held` that it then has on both sides.
  void note_spill(Time now, Bytes in_use, Bytes held) {
    if (latest_ && now - latest_->time < 4 * window_ && in_use <= latest_->peak + latest_->peak / 50) {
      slack_ = std::max(slack_, less(held, latest_->peak));
    } else if (latest_ && now - latest_->time < window_ + 3 * latest_->cost) {
      window_ = std::min<Time>(std::max(2 * window_, 2 * (now - latest_spill_)), std::chrono::minutes(2));
      latest_.reset();
    }
    latest_spill_ = now;
    next_try_ = now + window_;
    pause_ = {};
  }

  /// What the job needs of the device, going by the window. None if it is too soon to act on that.
  std::optional<Bytes> need(Time now, bool has_cache) const {
    if (now < next_try_ || peaks_.empty()) return std::nullopt;
    const Bytes peak = peaks_.front().second;
    return peak + std::max(slack_, has_cache ? peak / 32 : 0);
  }

  /// A try has ended. `moving_time` is of all moves so far.
  void note_try(Time now, bool has_gained, Time moving_time) {
    if (has_gained) latest_ = {now, peaks_.front().second, moving_time - std::exchange(moving_time_, moving_time)};
    pause_ = has_gained ? window_ : std::clamp<Time>(2 * pause_, window_, std::chrono::minutes(2));
    next_try_ = now + pause_;
  }

 private:
  struct Return {
    Time time;
    Bytes peak;
    Time cost;  ///< With the spills before it.
  };

  Time window_ = std::chrono::milliseconds(300);  // It must come to hold a whole step of the job.
  std::deque<std::pair<Time, Bytes>> peaks_;      // Falling.
  Bytes slack_ = 0;                               // What its pools need beyond what is in use.
  std::optional<Return> latest_;
  Time latest_spill_{}, next_try_{}, pause_{}, moving_time_{};
};

}  // namespace corral
