// The thread that keeps the report fresh, and answers CORRAL_SIGNAL.
#pragma once

#include <atomic>

#include "pool/units.hpp"

namespace corral {

class Process;

class Keeper {
 public:
  explicit Keeper(Process& process) : process_(process) {}

  void start();

  /// Makes `signal` ask for a dump, and returns true; unless the program handles or ignores it.
  static bool listen_for(int signal);
  void ask_for_dump() { ask(dump); }

  /// Once the process is exiting: waits, for a bounded time, until this thread has left the driver for good.
  void await_driver_calls() const;

  /// Has this thread write the last report, for one that cannot safely do so; waits for that for a bounded time.
  void finish_for_us();

 private:
  enum Request : unsigned { dump = 1, finish = 2 };

  void ask(Request request);
  void run();
  void use_driver();

  Process& process_;
  std::atomic<unsigned> requests_{0};
  std::atomic<bool> in_driver_{false};
  std::atomic<bool> finished_{false};
  Time last_foreign_look_{};
};

}  // namespace corral
