// The thread that keeps the report fresh, settles the failures that pools tell of, and answers CORRAL_SIGNAL.
#pragma once

#include "shim/reporting/reporter.hpp"

namespace corral {

class ReportThread {
 public:
  ReportThread(const Records& records, Reporter& reporter, Failures& failures, StrayReview& strays, ReportFile& file)
      : with_(records), reporter_(reporter), failures_(failures), strays_(strays), file_(file) {}

  void start();

  /// Makes `signal` ask for a dump, and returns true; unless the program handles or ignores it.
  static bool listen_for(int signal);

  /// Which thread the signal goes to. Null until it starts, and in a forked child.
  static constinit inline std::atomic<ReportThread*> running{nullptr};

  /// False if it has not started.
  bool wake() { return ask(round_now), started_.load(); }

  bool in_driver() const { return in_driver_; }

  /// Has this thread write the last report, for one that cannot safely do so; waits for that for a bounded time.
  void finish_for_us(int exit_status, Time longest);

 private:
  enum Request : unsigned { dump = 1, finish = 2, round_now = 4 };

  static void on_signal(int signal);
  void ask(Request request);
  void run();
  void look_for_foreign_contexts();

  const Records& with_;
  Reporter& reporter_;
  Failures& failures_;
  StrayReview& strays_;
  ReportFile& file_;
  std::atomic<unsigned> requests_{0};
  std::atomic<bool> started_{false};
  std::atomic<bool> in_driver_{false};
  std::atomic<bool> finished_{false};
  std::atomic<clockid_t> clock_{CLOCK_REALTIME};  // Of its processor time, once it runs.
  std::atomic<int> exit_status_{0};
  Time last_foreign_look_{};
};

}  // namespace corral
