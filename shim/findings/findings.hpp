// The findings about calls, and telling each of them once: while the program runs, and for the last time at exit.
#pragma once

#include <set>

#include "report/suppressions.hpp"
#include "shim/findings/bad_frees.hpp"
#include "shim/findings/report_file.hpp"
#include "shim/strays/review.hpp"

namespace corral {

class Findings {
 public:
  /// `guard` may be null.
  Findings(const Records& records, StrayReview& strays, Guard* guard, ReportFile& file)
      : with_(records), strays_(strays), guard_(guard), file_(file) {}

  /// `path` may be empty. What cannot be used adds sentences to `complaints`. Only before any other call.
  void load_suppressions(const std::string& path, std::vector<std::string>& complaints);

  /// The strays, bad frees, bad accesses and long waits as they stand.
  std::vector<report::Finding> list(bool final);

  /// Fills in a finding's stacks and device, and whether it is suppressed.
  void complete(report::Finding& finding) const;

  /// Prints the errors and warnings that are new and saves the report; under CORRAL_STRAY=abort, stops at an error.
  void announce(bool final);

  /// The same, because a fact has changed. If that is only `binding`, and one from the same place is known, no verdict
  /// can change, and nothing is done. Once this has had its share of the time, it leaves the rest to the timer.
  void review(const report::DefaultBinding* binding = nullptr);

 private:
  /// Whether it is for the caller to tell.
  bool claim(const report::Finding& finding, bool final);
  void add_waits(std::vector<report::Finding>& findings) const;
  void tell(std::vector<report::Finding>& found, bool final);

  const Records& with_;
  StrayReview& strays_;
  Guard* const guard_;
  ReportFile& file_;
  report::Suppressions suppressions_;
  std::atomic<int> tellers_{0};
  std::atomic<std::size_t> told_{0};
  std::atomic<std::size_t> reviews_{0};
  std::atomic<Time::rep> time_spent_{0};
  Mutex<> mutex_;
  std::set<std::pair<int, report::StackId>> binding_places_;
  std::map<std::tuple<std::string, int, report::StackId>, report::Severity> seen_;  // The worst said of each place.

 public:
  BadFrees bad_frees{with_, [this](bool is_new) { is_new ? review() : file_.note_change(); }};
};

}  // namespace corral
