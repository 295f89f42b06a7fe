// What the guard keeps for the whole process: its record of blocks, and its findings.
#pragma once

#include "report/access.hpp"
#include "shim/contexts/thread.hpp"
#include "shim/guard/kernels.hpp"
#include "shim/guard/launch_log.hpp"
#include "shim/system/log.hpp"

namespace corral {

class Guard {
 public:
  /// `publish` prints the new findings and saves the report.
  Guard(const settings::Settings& chosen, Contexts& all, StackTable& table, Log& to, std::function<void()> publish)
      : settings(chosen), contexts(all), stacks(table), log(to), publish_(std::move(publish)) {}

  /// Before the program starts: turns off the caches that would hide blocks, where that can be done from outside.
  static void prepare_environment();

  /// Says, once for each, what a framework's cache means for the guard.
  void note_allocation(pool::Tag tag, bool is_guarded);

  // These keep a finding, for `tell`.
  void note_spoilt(const GuardedBlock& block, Address change);
  void note_refused_copy(Thread& thread, std::string call, Address start, Bytes size);
  void note_stale(int device, const LoggedLaunch& launch, const PassedBlock& foreign);
  void note_fault(int device, CUresult error, const std::vector<LoggedLaunch>& running, const report::Culprit& witness);

  /// Publishes what has been kept. No lock may be held.
  void tell() {
    if (has_news_.load(std::memory_order_relaxed) && has_news_.exchange(false)) publish_();
  }

  std::vector<report::Finding> findings();

  // In rounds.cpp, for all contexts together. No lock may be held.

  /// For a timer. Returns how soon it should come again.
  Time tend();

  /// Makes a finding of each new fault, and returns only once that is saved. `witness` has met the error, if any has.
  void explain_faults(const report::Culprit& witness = {});

  /// Whether the kernel can be taken to use a pointer that it is given.
  bool is_meant(const LaunchSite& site, const ArgumentWord& word) const {
    return word.is_plain || !row_of(stacks.owner_of(site.tag.stack).library).passes_stale_pointers;
  }

  /// Whether a launch from there may wait for a freed block to be unmapped. Only the first few do.
  bool may_wait_at(report::StackId stack);

  const settings::Settings& settings;
  Contexts& contexts;
  StackTable& stacks;
  Log& log;
  BlockIndex blocks;
  Kernels kernels{contexts.driver};

 private:
  report::Candidate suspect_of(const LoggedLaunch& launch) const;
  void keep(report::Finding finding);

  const std::function<void()> publish_;
  std::atomic<bool> has_news_{false};
  std::array<std::atomic<bool>, most_libraries> told_of_{};
  std::atomic<int> explainer_{0};
  Time last_look_{};  // Only `tend` touches it.

  Mutex<> mutex_;
  std::map<std::tuple<std::string, int, report::StackId, report::StackId>, report::Finding> findings_;
  std::map<report::StackId, int> waits_;
};

}  // namespace corral
