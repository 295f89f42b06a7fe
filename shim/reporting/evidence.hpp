// How a device's memory stood when a call ran out of it.
#pragma once

#include "shim/findings/report_file.hpp"
#include "shim/reporting/antecedents.hpp"
#include "shim/reporting/leak_survey.hpp"

namespace corral {

class Evidence {
 public:
  /// Copies the facts, and reads no symbols. `asker` is the library that made the call, and `stacks` are those under
  /// which its line may be known.
  Evidence(const Records& with, const LeakSurvey& leaks, Device& on, const report::Culprit& culprit, Library asker,
           Bytes size, std::span<const report::StackId> stacks);

  /// Whether it holds for a later failure too. A program may try again and again while nothing changes.
  bool covers(Device& on, const report::Culprit& culprit, Library asker, Bytes size) const;

  /// The record of a failure to get `size` bytes. `earlier` is of the same thread's failure before, or null. The first
  /// call reads symbols. Not thread-safe.
  report::OutOfMemory judge(const Records& with, SiteSurvey& sites, LeakSurvey& leaks, Bytes size,
                            const Evidence* earlier);

  Device& device;

 private:
  void measure_device(const Records& with);

  const report::StackId stack_;
  report::OutOfMemory event_;
  report::Background background_;
  Antecedents antecedents_;
  bool is_judged_ = false;
  std::optional<LeakSurvey::Suspects> suspects_;  // These two until the first judgement.
  std::vector<report::Site> sites_;
};

}  // namespace corral
