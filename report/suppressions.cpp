#include "report/suppressions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "report/text.hpp"

namespace corral::report {

bool matches(std::string_view pattern, std::string_view text) {
  bool at_start = pattern.starts_with('^');
  if (at_start) pattern.remove_prefix(1);
  const bool at_end = pattern.ends_with('$');
  if (at_end) pattern.remove_suffix(1);

  for (;; at_start = false) {
    const std::size_t star = pattern.find('*');
    const std::string_view piece = pattern.substr(0, star);
    if (star == std::string_view::npos && at_end) return at_start ? text == piece : text.ends_with(piece);
    const std::size_t found = text.find(piece);
    if (found == std::string_view::npos || (at_start && found != 0)) return false;
    if (star == std::string_view::npos) return true;
    text.remove_prefix(found + piece.size());
    pattern.remove_prefix(star + 1);
  }
}

Suppressions Suppressions::parse(std::string_view text, std::vector<std::string>& problems) {
  Suppressions suppressions;
  const std::string plain = plain_text(text);
  int number = 0;
  for (std::string_view line : split(plain, '\n')) {
    ++number;
    line = trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (line.empty() || line.starts_with('#')) continue;

    const std::size_t colon = line.find(':');
    const std::string kind = lower_case(trim(line.substr(0, colon)));
    const std::string_view pattern = colon == std::string_view::npos ? "" : trim(line.substr(colon + 1));
    if (pattern.empty()) {
      problems.push_back(fmt::format("line {}: \"{}\" is not kind:pattern", number, printable(first_bytes(line, 80))));
    } else if (kind != "*" && std::find(kind::all.begin(), kind::all.end(), kind) == kind::all.end()) {
      problems.push_back(fmt::format("line {}: \"{}\" is no kind of finding; the kinds are {} and *", number,
                                     printable(first_bytes(kind, 80)), fmt::join(kind::all, ", ")));
    } else {
      suppressions.rules_.push_back({kind, std::string(pattern)});
    }
  }
  return suppressions;
}

bool Suppressions::cover(const Finding& finding) const {
  std::vector<std::string> texts{finding.culprit.call, finding.culprit.thread_name};
  if (finding.kind == kind::foreign_context) texts.insert(texts.end(), {finding.device_uuid, finding.advice});
  for (const auto* frames : {&finding.stack, &finding.python_stack, &finding.started_by, &finding.python_started_by}) {
    for (const Frame& frame : *frames) {
      texts.insert(texts.end(), {frame.function, frame.file, frame.module, location_of(frame)});
    }
  }
  return std::any_of(rules_.begin(), rules_.end(), [&](const Rule& rule) {
    return (rule.kind == "*" || rule.kind == finding.kind) &&
           std::any_of(texts.begin(), texts.end(),
                       [&](const std::string& text) { return matches(rule.pattern, text); });
  });
}

}  // namespace corral::report
