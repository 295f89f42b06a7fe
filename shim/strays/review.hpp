// Judging what has been recorded: while the program runs, whenever a fact changes, and once more at exit.
#pragma once

#include <set>
#include <tuple>

#include "report/suppressions.hpp"
#include "shim/contexts/thread_list.hpp"
#include "shim/guard/guard.hpp"
#include "shim/strays/start.hpp"

namespace corral {

class Review {
 public:
  struct Parts {
    const settings::Settings& settings;
    const host::Identity& identity;
    Log& log;
    StackTable& stacks;
    Ledger& ledger;
    Contexts& contexts;
    ThreadList& threads;
    const StartWatch& start;
    Guard* guard;
    const bool is_one_of_many;
    std::function<void(bool complete)> save_report;
  };
  explicit Review(Parts parts) : with_(std::move(parts)) {}

  /// `path` may be empty. What cannot be used adds sentences to `complaints`.
  void load_suppressions(const std::string& path, std::vector<std::string>& complaints);

  /// Those of CORRAL_DEVICES that CUDA has. Only after cuInit.
  std::vector<int> intended_devices();
  int device_count();

  /// Prints the errors and warnings that are new and saves the report; under CORRAL_STRAY=abort, stops at an error.
  void announce(bool final);

  /// The same, because a fact has changed. Where that is only `binding`, and one like it is known, no verdict can.
  /// Once this has had its share of the time, it leaves the rest to the timer.
  void run(const report::DefaultBinding* binding = nullptr);

  void note_bad_free(Thread& thread, ApiCall call, Address address);
  /// A call has failed with error 800. The runtime gives up before it reaches the driver's free, so this may be any.
  void note_call_in_callback(Thread& thread, std::string_view driver_call);

  /// Asks NVML whether the process is on a GPU where CUDA made no context.
  void look_for_foreign_contexts(bool even_without_suspects);

  /// The strays, bad frees, bad accesses and long waits as they stand.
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
  /// Whether it is for the caller to tell.
  bool claim(const report::Finding& finding, bool final);
  void add_waits(std::vector<report::Finding>& findings) const;
  void keep_bad_free(const report::Finding& finding);
  void tell(std::vector<report::Finding>& found, bool final);

  const Parts with_;
  std::atomic<int> device_count_{0};
  std::atomic<std::uint64_t> changes_{0};
  std::atomic<int> tellers_{0};
  std::atomic<std::size_t> told_{0};
  std::atomic<std::size_t> reviews_{0};
  std::atomic<Time::rep> time_spent_{0};
  Mutex<> mutex_;
  report::Suppressions suppressions_;
  std::set<std::pair<int, report::StackId>> binding_places_;
  std::map<Key, report::Finding> bad_frees_;
  std::vector<report::ForeignContext> foreign_contexts_;
  std::map<Place, report::Severity> seen_;  // The worst that has been said of each.
};

}  // namespace corral
