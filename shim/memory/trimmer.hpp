// The thread that releases idle chunks. It is not the keeper, whom a slow disk or a large library's symbols can hold
// up.
#pragma once

#include <atomic>

namespace corral {

class Process;

class Trimmer {
 public:
  explicit Trimmer(Process& process) : process_(process) {}

  void start();

  /// Once the process is exiting: waits, for a bounded time, until this thread has left the driver for good.
  void await_driver_calls() const;

 private:
  void run();

  Process& process_;
  std::atomic<bool> in_driver_{false};
};

}  // namespace corral
