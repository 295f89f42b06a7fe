// A fork must not catch one of our threads inside the dynamic loader: glibc leaves the lock on its list of modules
// held in the child, whose first dlopen then hangs.
#pragma once

#include <atomic>

#include "base/wait_until.hpp"

namespace corral {

/// Both sides wait for a bounded time only, since either may hold a lock that the other needs.
class NoFork {
 public:
  NoFork() {
    for (++inside_; forking_ > 0 && !wait_out_fork();) continue;
  }
  ~NoFork() { --inside_; }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;

  // For pthread_atfork.
  static void before_fork() {
    ++forking_;
    wait_until([] { return inside_ <= 0; }, patience);
  }
  static void in_parent() { --forking_; }
  static void in_child() { forking_ = inside_ = 0; }

 private:
  static constexpr Time patience = std::chrono::seconds(1);

  /// Returns whether it gave up.
  static bool wait_out_fork() {
    --inside_;
    const bool over = wait_until([] { return forking_ == 0; }, patience);
    ++inside_;
    return !over;
  }

  static constinit inline std::atomic<int> inside_{0};
  static constinit inline std::atomic<int> forking_{0};
};

}  // namespace corral
