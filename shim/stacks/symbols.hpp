// Functions, files and lines for places in modules.
#pragma once

#include <map>
#include <string>

#include "report/finding.hpp"

struct backtrace_state;

namespace corral {

/// Reads each module from its file, when first asked about it, so one that is no longer loaded works too.
/// Not thread-safe.
class Symbols {
 public:
  /// One frame for each inlined call at `place`, innermost first, then the function that holds them.
  const std::vector<report::Frame>& at(const report::Frame& place);

 private:
  std::map<std::string, backtrace_state*> modules_;
  std::map<std::pair<std::string, std::uint64_t>, std::vector<report::Frame>> known_;
};

}  // namespace corral
