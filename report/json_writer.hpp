// The report as JSON, as docs/report.schema.json defines it.
#pragma once

#include "report/report.hpp"

namespace corral::report {

inline constexpr Bytes largest_report = 5'000'000;

/// Bytes that are not UTF-8 become U+FFFD. Detail is left out, and counted in `omitted`, until the text is
/// smaller than `largest_report`.
std::string to_json(Report report);

/// The statistic that PyTorch calls `name`, such as "requested_bytes.all.peak".
std::optional<std::uint64_t> statistic(pool::Statistics statistics, std::string_view name);

}  // namespace corral::report
