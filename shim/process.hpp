// The one owner of corral's state in a process: made at the first CUDA call, and never destroyed.
#pragma once

#include <atomic>

#include "shim/driver.hpp"
#include "shim/log.hpp"
#include "shim/memory/captures.hpp"
#include "shim/memory/contexts.hpp"
#include "shim/memory/holdings.hpp"
#include "shim/memory/imports.hpp"
#include "shim/memory/trimmer.hpp"
#include "shim/reporting/keeper.hpp"
#include "shim/reporting/reporter.hpp"
#include "shim/reporting/review.hpp"
#include "shim/reporting/trace.hpp"
#include "shim/stacks/stack_table.hpp"
#include "shim/threads/thread_list.hpp"

namespace corral {

class Process {
  std::vector<std::string> complaints_;  // About the settings, until there is a log to write them to.

 public:
  static Process& get();

  /// Null until the first CUDA call, and again in a forked child, which starts afresh.
  static Process* existing();

  /// A context has been made. The first one starts the keeper and, with it, the report.
  void note_new_context();

  /// From when `exit` reaches the CUDA runtime's own clean-up. corral then asks no more of the driver by itself.
  bool exiting() const { return exiting_.load(); }

  /// Those of CORRAL_DEVICES that CUDA has. Only after cuInit.
  std::vector<int> intended_devices();

  /// A path setting, with its placeholders filled in; empty if it is off.
  std::string path_for(const std::string& pattern) const;

  /// Warns, once, that corral has failed at something and goes on without it.
  void note_fault(const std::exception& fault) noexcept;

  const settings::Surroundings surroundings;
  const settings::Settings settings;
  const Driver driver;
  const report::Process identity;
  const Log log;
  const std::optional<std::string> obstacle_to_pooling;
  const bool pooling;

  StackTable stacks;
  Captures captures;
  Contexts contexts{*this};
  Holdings holdings;
  Imports imports;
  std::atomic<bool> ipc_hint_given{false};
  ThreadList threads;
  Trace trace{*this};
  Review review{*this};
  Reporter reporter{*this};
  Keeper keeper{*this};
  Trimmer trimmer{*this};

 private:
  Process();
  static void begin_exit();

  std::atomic<int> device_count_{0};
  std::atomic<bool> started_{false};
  std::atomic<bool> exiting_{false};
  std::atomic<bool> faulted_{false};
};

/// Runs `action`, so that no exception of ours leaves it. A cancelled thread's unwinding still passes.
[[gnu::always_inline]] inline void guarded(auto action) {
  try {
    action();
  } catch (const std::exception& fault) {
    if (Process* process = Process::existing()) process->note_fault(fault);
  }
}

}  // namespace corral
