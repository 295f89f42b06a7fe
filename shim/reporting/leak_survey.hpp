// Going through a device's call sites for those that leak, and those whose memory waits for a garbage collector.
#pragma once

#include <set>

#include "shim/reporting/site_survey.hpp"

namespace corral {

class LeakSurvey {
 public:
  LeakSurvey(StackTable& stacks, SiteSurvey& sites, const ThreadList& threads, Time grace)
      : stacks_(stacks), sites_(sites), threads_(threads), grace_(grace) {}

  /// A copy of the records, for which no symbols are read.
  struct Suspects {
    Device* device;
    report::Circumstances now;
    std::vector<report::Suspect> rising;  ///< The largest first.
    std::vector<std::pair<report::Suspect, pool::Past::Garbage>> with_garbage;
  };
  Suspects suspects(Device& device, const report::Ledger& ledger, bool final) const;

  struct Leaks {
    std::vector<report::Finding> findings;  ///< The largest of each resource.
    report::Blame on_device;                ///< All leaks, under the largest's place and advice.
  };
  Leaks leaks(const Suspects& suspects, bool lists_what_is_left = false);

  /// What is lost with a context was not given back. So its leaks are judged now, and stay.
  void before_context_ends(Device& device);

 private:
  report::Suspect suspect_at(const Device& device, Kind kind, const pool::Site& site) const;
  report::Suspect named(report::Suspect suspect) const;
  std::vector<report::Suspect> merge(const std::vector<report::Suspect>& suspects);
  void add_what_is_left(Device& device, const std::set<std::string>& leaking, std::vector<report::Finding>& findings);

  StackTable& stacks_;
  SiteSurvey& sites_;
  const ThreadList& threads_;
  const Time grace_;
  Mutex<> mutex_;
  std::map<std::pair<const Device*, report::StackId>, report::Finding> lost_leaks_;
};

}  // namespace corral
