// The report to and from JSON, as docs/report.schema.json defines it.
#pragma once

#include <stdexcept>

#include "report/report.hpp"

namespace corral::report {

inline constexpr Bytes largest_report = 5'000'000;

/// Bytes that are not UTF-8 become U+FFFD. Detail is left out, and counted in `omitted`, until the text is
/// smaller than `largest_report`.
std::string to_json(Report report);

/// Whether a file that starts with `head` is a report as corral wrote it.
bool starts_report(std::string_view head);

/// Sets `outdated` in the first bytes of a report, and leaves their length as it is.
void mark_outdated(std::string& head);

/// The statistic that PyTorch calls `name`, such as "requested_bytes.all.peak".
std::optional<std::uint64_t> statistic(pool::Statistics statistics, std::string_view name);

inline constexpr int deepest_nesting = 32;

/// Gives the cause as a phrase to follow a file's name.
struct BadReport : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Sound JSON, but something other than a report.
struct ForeignJson : BadReport {
  ForeignJson() : BadReport("is JSON, but not a corral report") {}
};

/// A brief reading leaves out each device's history, timeline, recent calls, chunks and segments, which are most of a
/// report.
enum class Detail : std::uint8_t { brief, full };

/// Takes the bytes of a file in any encoding that `plain_text` knows. Unknown keys are passed over, and a missing
/// key leaves its default, unless a verdict would rest on it. Throws BadReport.
Report from_json(std::string_view bytes, Detail detail = Detail::full);

}  // namespace corral::report
