// The call that started CUDA. CUDA_VISIBLE_DEVICES counts for nothing after it, and a forked child cannot use CUDA.
#pragma once

#include "shim/contexts/thread.hpp"

namespace corral {

class StartWatch {
 public:
  explicit StartWatch(StackTable& stacks) : stacks_(stacks) {}

  /// After each cuInit that succeeds.
  void note_started(Thread& thread);

  /// Only on the program's own threads: another's setenv could free what ours was reading.
  void look_at_environment(std::optional<int> new_context_on);

  /// A call has failed with error 3. Returns whether that makes a new finding.
  bool note_not_initialised(Thread& thread, std::string_view driver_call);

  std::vector<report::Finding> findings() const;

 private:
  /// It outlives the process's other state in a forked child.
  struct First {
    int pid;
    report::Culprit culprit;
    RawStack stack;
  };
  static constinit inline std::atomic<const First*> first_{nullptr};

  StackTable& stacks_;
  mutable Mutex<> mutex_;
  std::optional<report::Start> start_;
  std::optional<report::Finding> forked_;
  std::atomic<bool> told_of_fork_{false};
};

}  // namespace corral
