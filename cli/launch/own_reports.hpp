// Telling the reports of one run from those of earlier runs, and of others that go on beside it.
#pragma once

#include <chrono>

#include "cli/input/report_files.hpp"
#include "cli/launch/child.hpp"

namespace corral::cli {

/// The reports written to `pattern`, a value of CORRAL_REPORT, by the run that began at `start`.
std::vector<ReportFile> own_reports(const std::string& pattern, std::chrono::system_clock::time_point start,
                                    const Ending& ending);

}  // namespace corral::cli
