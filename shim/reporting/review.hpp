// Judging what has been recorded: while the program runs, whenever a fact changes, and once more at exit.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <tuple>

#include "report/facts.hpp"
#include "report/suppressions.hpp"
#include "shim/threads/api_call.hpp"

namespace corral {

class Process;
class Thread;

class Review {
 public:
  explicit Review(Process& process) : process_(process) {}

  void load_suppressions();

  /// Prints the errors and warnings that are new and saves the report; under CORRAL_STRAY=abort, stops at an error.
  void announce(bool final);

  /// The same, because a fact has changed.
  void run();

  /// Whether no thread has been bound by default at this place before. If one has, no verdict can change.
  bool is_new(const report::DefaultBinding& binding);

  void note_bad_free(Thread& thread, ApiCall call, Address address);

  /// Asks NVML whether the process is on a GPU where CUDA made no context.
  void look_for_foreign_contexts(bool even_without_suspects);

  /// Does what needs NVML, which cannot be used once destructors have run.
  void take_last_measurements();

  /// The strays and bad frees as they stand.
  std::vector<report::Finding> findings(bool final);

  /// Fills in a finding's stacks and device, and whether it is suppressed.
  void complete(report::Finding& finding);

  /// Rises whenever something that a report would show has changed, but for the counts of calls.
  std::uint64_t changes() const { return changes_.load(); }
  void note_change() { ++changes_; }

 private:
  using Key = std::tuple<std::string, report::Severity, int, report::StackId>;
  using Place = std::tuple<std::string, int, report::StackId>;

  report::Facts facts(bool final);
  bool is_untold(const report::Finding& finding, bool final);  // Under the mutex.
  void tell(std::vector<report::Finding>& news, bool final);
  void measure_cost(report::Finding& finding);

  Process& process_;
  std::atomic<std::uint64_t> changes_{0};
  std::atomic<int> tellers_{0};
  std::mutex mutex_;
  report::Suppressions suppressions_;
  std::set<std::pair<int, report::StackId>> binding_places_;
  std::map<Key, report::Finding> bad_frees_;
  std::vector<report::ForeignContext> foreign_contexts_;
  std::map<Place, report::Severity> seen_;  // The worst that has been said of each.
};

}  // namespace corral
