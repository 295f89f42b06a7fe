// Findings that the user has accepted, read from a file of `kind:pattern` lines.
#pragma once

#include "report/finding.hpp"

namespace corral::report {

class Suppressions {
 public:
  /// Lines that cannot be used are left out, and each adds "line N: cause" to `problems`.
  static Suppressions parse(std::string_view text, std::vector<std::string>& problems);

  /// Whether a rule of the finding's kind matches its call, its thread's name, or a function, file or module in one
  /// of its stacks.
  bool cover(const Finding& finding) const;

  std::size_t size() const { return rules_.size(); }

 private:
  struct Rule {
    std::string kind;
    std::string pattern;
  };
  std::vector<Rule> rules_;
};

/// As in the sanitizers: the pattern may match anywhere unless `^` or `$` anchors it, and `*` matches any text.
bool matches(std::string_view pattern, std::string_view text);

}  // namespace corral::report
