// The latest thread to be told that it is on GPU 0 while it had no context at all. It may hand that on to another.
#pragma once

#include "base/locks.hpp"
#include "report/finding.hpp"

namespace corral {

class DefaultReads {
 public:
  void add(const report::Culprit& read) {
    const std::lock_guard lock(mutex_);
    latest_ = read;
  }

  /// The thread has gone on to use a device itself.
  void withdraw(int tid) {
    const std::lock_guard lock(mutex_);
    if (latest_ && latest_->tid == tid) latest_.reset();
  }

  std::optional<report::Culprit> latest() const {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

 private:
  mutable Mutex<> mutex_;
  std::optional<report::Culprit> latest_;
};

}  // namespace corral
