// Moments at which no GPU has work, for what recovery can do only then.
#pragma once

#include "base/no_cancel.hpp"
#include "shim/contexts/contexts.hpp"

namespace corral {

class Rest {
 public:
  explicit Rest(Contexts& contexts) : contexts_(contexts) {}

  /// Runs `action` in such a moment, one thread at a time. Returns false if none comes in time. A kernel may spin until
  /// the caller goes on, so after one wait in vain, those of the next while are short.
  bool run(const std::function<void()>& action) {
    using std::chrono::seconds;
    const NoCancel no_cancel;
    const std::lock_guard turn(turn_);
    if (contexts_.captures.any() || contexts_.exiting) return false;
    contexts_.use_gate();
    const Time start = precise_now();
    const bool is_patient = start >= patient_from_;
    bool has_come = false;
    contexts_.while_at_rest(is_patient ? Time(seconds(5)) : std::chrono::milliseconds(20), [&] {
      has_come = true;
      action();
    });
    if (has_come) patient_from_ = {};
    if (!has_come && is_patient && precise_now() - start > seconds(4)) patient_from_ = start + seconds(65);
    return has_come;
  }

 private:
  Contexts& contexts_;
  // Outside the order of locks: no hook needs it, and its holder waits for nothing without a deadline.
  std::mutex turn_;
  Time patient_from_{};
};

}  // namespace corral
