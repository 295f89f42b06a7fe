// What a device's call sites had been through when a call ran out of its memory.
#pragma once

#include <set>

#include "shim/reporting/site_survey.hpp"

namespace corral {

class Antecedents {
 public:
  /// Copies the facts, and reads no symbols. `askers` are the stacks under which the failed request may be known.
  Antecedents(Device& device, std::span<const report::StackId> askers);

  /// Fills in the spike, the garbage, and what is left of the thread's `earlier` failure, if it had one.
  void blame(report::Background& background, Bytes size, const Antecedents* earlier, SiteSurvey& survey);

 private:
  struct Entry {
    pool::Site site;
    Bytes spike, largest_before_spike;
    Bytes garbage;
    bool is_asker;
  };
  report::Blame left_by(const Antecedents& earlier, SiteSurvey& survey);

  std::vector<report::StackId> askers_;
  std::map<std::pair<Kind, report::StackId>, Entry> entries_;  // The largest, and the asker.
  std::set<report::StackId> left_;                             // The sites at which earlier attempts have left blocks.
};

}  // namespace corral
