// A thread that has called CUDA.
#pragma once

#include "report/report.hpp"
#include "settings/settings.hpp"
#include "shim/threads/binder.hpp"

namespace corral {

/// Picks the calls whose stack is taken: a thread's first few, and then about one in a thousand.
class Sampler {
 public:
  explicit Sampler(settings::StackMode mode) : mode_(mode) {}

  bool due() { return --countdown_ == 0 && restart(); }

 private:
  bool restart() {
    constexpr std::uint32_t first_few = 8;
    random_ = random_ * 1664525 + 1013904223;  // Uneven gaps, so that no loop hides a call site from every sample.
    countdown_ = mode_ == settings::StackMode::all || ++taken_ < first_few ? 1 : 1 + (random_ >> 21);
    return mode_ != settings::StackMode::off;
  }

  settings::StackMode mode_;
  std::uint32_t countdown_ = 1;
  std::uint32_t taken_ = 0;
  std::uint32_t random_ = 0;
};

class Thread {
 public:
  /// Null until `enrol`.
  static Thread* current() { return current_; }
  static Thread& enrol();
  static void forget_current();

  /// The context that this thread's creator had chosen, if any.
  static Context* inherited_context();

  /// This thread, here and now.
  report::Culprit culprit(std::string call) const;

  void count(Use& use, ApiCall call, Bytes size) {
    Use::Tally& tally = use.tallies[static_cast<std::size_t>(call)];
    tally.count.add(1);
    tally.bytes.add(size);
    if (allocates_on_device(call)) binder.note_activity(report::Activity::allocations);
  }

  /// But for its name. Any thread may call this.
  report::Thread summary();

  Process& process;
  const int tid;
  const bool is_main;
  const report::StackId started_by;
  Binder binder;
  Sampler sampler;
  Sampler event_sampler;
  int hook_depth = 0;

 private:
  explicit Thread(Process& owner);
  static void on_thread_exit(void* thread);

  static constinit inline thread_local Thread* current_ = nullptr;
  int exit_rounds_ = 0;
};

/// As the kernel has it now; empty if the thread is gone.
std::string thread_name(int tid);

}  // namespace corral
