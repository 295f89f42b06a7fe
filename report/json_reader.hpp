// A report read back from its JSON.
#pragma once

#include <stdexcept>

#include "report/report.hpp"

namespace corral::report {

inline constexpr int deepest_nesting = 32;

/// Gives the cause as a phrase to follow a file's name.
struct BadReport : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Sound JSON, but something other than a report.
struct ForeignJson : BadReport {
  ForeignJson() : BadReport("is JSON, but not a corral report") {}
};

/// A brief reading leaves out each device's timeline, recent calls and chunks, which are most of a report.
enum class Detail : std::uint8_t { brief, full };

/// Takes the bytes of a file in any encoding that `plain_text` knows. Unknown keys are passed over, and a missing
/// key leaves its default, unless a verdict would rest on it. Throws BadReport.
Report from_json(std::string_view bytes, Detail detail = Detail::full);

}  // namespace corral::report
