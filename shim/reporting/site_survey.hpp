// Going through a device's call sites: for the largest, and for those that leak.
#pragma once

#include "shim/contexts/thread_list.hpp"

namespace corral {

class SiteSurvey {
 public:
  SiteSurvey(StackTable& stacks, const ThreadList& threads, Time grace)
      : stacks_(stacks), threads_(threads), grace_(grace) {}

  // These three copy the records, and read no symbols.

  static std::vector<report::Site> all(Device& device);

  /// Of cudaMalloc's blocks, each under the thread that last allocated there.
  static std::vector<report::Holder> holders(Device& device, report::Moment moment);

  struct Growing {
    Device* device;
    report::Circumstances now;
    std::array<std::vector<report::Suspect>, kinds.size()> by_kind;
  };
  Growing growing(Device& device, const report::Ledger& ledger, bool final) const;

  /// Of each kind of memory: every place with 1% of it, now or at its peak, and at least the first few.
  std::vector<report::Site> largest(std::vector<report::Site> all);

  /// Sorts by size, keeps the first `most`, and names their threads. Returns how many were left out.
  static std::size_t keep_largest(std::vector<report::Holder>& holders, std::size_t most,
                                  const std::vector<report::Thread>& threads);

  struct Leaks {
    std::vector<report::Finding> findings;  ///< The largest of each kind.
    Bytes on_device = 0;                    ///< In all leaks.
  };
  Leaks leaks(const Growing& growing, bool lists_what_is_left = false);

  /// What is lost with a context was not given back. So its leaks are judged now, and stay.
  void before_context_ends(Device& device);

 private:
  struct Place {
    std::string text;
    std::string whole;  ///< The same for all stacks from one line of Python, or from one unrolled loop.
  };
  Place place_of(report::StackId stack);
  std::vector<report::Site> merge(std::vector<report::Site> sites);
  std::vector<report::Suspect> suspects(
      Device& device, const KindRow& row,
      const std::function<bool(const pool::Site&, const pool::Growth&)>& wanted) const;
  std::vector<report::Suspect> merge(const std::vector<report::Suspect>& suspects);

  StackTable& stacks_;
  const ThreadList& threads_;
  const Time grace_;
  Mutex<> mutex_;
  std::unordered_map<report::StackId, Place> places_;
  std::map<std::pair<const Device*, report::StackId>, report::Finding> lost_leaks_;
};

}  // namespace corral
