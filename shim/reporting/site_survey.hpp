// Going through a device's call sites for the largest, and for the lines that they stand for.
#pragma once

#include "shim/contexts/thread_list.hpp"

namespace corral {

class SiteSurvey {
 public:
  explicit SiteSurvey(StackTable& stacks) : stacks_(stacks) {}

  // These two copy the records, and read no symbols.

  static std::vector<report::Site> all(Device& device);

  /// Of cudaMalloc's blocks, each under the thread that last allocated there.
  static std::vector<report::Holder> holders(Device& device, report::Moment moment);

  /// Of each kind of memory: every place with 1% of it, now or at its peak, and at least the first few.
  std::vector<report::Site> largest(std::vector<report::Site> all);

  /// Sorts by size, keeps the first `most`, and names their threads. Returns how many were left out.
  static std::size_t keep_largest(std::vector<report::Holder>& holders, std::size_t most,
                                  const std::vector<report::Thread>& threads);

  /// Each but the first is a key: the same for all stacks that have that in common.
  struct Place {
    std::string text;
    std::string whole;     ///< One line of Python and its caller; or one unrolled loop.
    std::string line;      ///< The program's own, whoever called it.
    std::string function;  ///< The program's own, and its caller's line.
  };
  Place place_of(report::StackId stack);

  /// The program's own lines, the outermost first; or all frames, if none is its own.
  using Path = std::vector<std::string>;
  Path path_of(report::StackId stack) const;

 private:
  std::vector<report::Site> merge(std::vector<report::Site> sites);

  StackTable& stacks_;
  Mutex<> mutex_;
  std::unordered_map<report::StackId, Place> places_;
};

}  // namespace corral
