// The thread that keeps the report fresh, and answers CORRAL_SIGNAL.
#pragma once

#include "shim/reporting/reporter.hpp"

namespace corral {

class ReportThread {
 public:
  explicit ReportThread(Reporter& reporter) : with_(reporter.parts()), reporter_(reporter) {}

  void start();

  /// Makes `signal` ask for a dump, and returns true; unless the program handles or ignores it.
  static bool listen_for(int signal);

  /// Which thread the signal goes to. Null until it starts, and in a forked child.
  static constinit inline std::atomic<ReportThread*> running{nullptr};

  bool in_driver() const { return in_driver_; }

  /// Has this thread write the last report, for one that cannot safely do so; waits for that for a bounded time.
  void finish_for_us(int exit_status);

 private:
  enum Request : unsigned { dump = 1, finish = 2 };

  static void on_signal(int signal);
  void ask(Request request);
  void run();
  void look_for_foreign_contexts();

  const Reporter::Parts& with_;
  Reporter& reporter_;
  std::atomic<unsigned> requests_{0};
  std::atomic<bool> in_driver_{false};
  std::atomic<bool> finished_{false};
  std::atomic<int> exit_status_{0};
  Time last_foreign_look_{};
};

}  // namespace corral
