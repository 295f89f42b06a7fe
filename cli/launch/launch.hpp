// Before and after a run: having its processes load libcorral.so, and finding the reports that they wrote.
#pragma once

#include "cli/input/report_files.hpp"
#include "cli/launch/child.hpp"

namespace corral::cli {

std::string own_executable();

/// `given`, or else the library beside this executable, installed or in a build directory. Throws Unusable.
std::string find_library(const std::string& given);

/// Changes this process's environment. corral goes first in LD_PRELOAD, where no other library can lead calls past it.
void preload(const std::string& library);

/// The reports written to `pattern`, a value of CORRAL_REPORT, by the run that began at `start`.
std::vector<ReportFile> own_reports(const std::string& pattern, std::chrono::system_clock::time_point start,
                                    const Ending& ending);

}  // namespace corral::cli
