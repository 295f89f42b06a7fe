// Going through a device's call sites: for the largest, and for those that leak.
#pragma once

#include "shim/contexts/thread_list.hpp"

namespace corral {

class SiteSurvey {
 public:
  SiteSurvey(StackTable& stacks, const ThreadList& threads, Time grace)
      : stacks_(stacks), threads_(threads), grace_(grace) {}

  /// Of each kind of memory: every place with 1% of it, now or at its peak, and at least the first few.
  std::vector<report::Site> largest(Device& device);

  /// Of cudaMalloc's blocks, each under the thread that last allocated there.
  static std::vector<report::Holder> holders(Device& device, report::Moment moment);

  struct Leaks {
    std::vector<report::Finding> findings;  ///< The largest of each kind.
    Bytes on_device = 0;                    ///< In all leaks.
  };
  Leaks leaks(Device& device, const report::Ledger& ledger, bool final, bool lists_what_is_left = false);

  /// What is lost with a context was not given back. So its leaks are judged now, and stay.
  void before_context_ends(Device& device);

 private:
  struct Place {
    std::string text;
    std::string whole;  ///< The same for all stacks from one line of Python, or from one unrolled loop.
  };
  Place place_of(report::StackId stack);
  std::vector<report::Site> merge(std::vector<report::Site> sites);
  std::vector<report::Suspect> suspects(Device& device, const KindRow& row,
                                        const std::function<bool(const pool::Site&, const pool::Growth&)>& wanted);
  void merge(std::vector<report::Suspect>& suspects);

  StackTable& stacks_;
  const ThreadList& threads_;
  const Time grace_;
  Mutex<> mutex_;
  std::unordered_map<report::StackId, Place> places_;
  std::map<std::pair<const Device*, report::StackId>, report::Finding> lost_leaks_;
};

}  // namespace corral
