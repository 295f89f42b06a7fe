// Which process this is, for a person reading many reports of one job.
#pragma once

#include "report/report.hpp"
#include "settings/settings.hpp"

namespace corral::host {

/// Everything but the times and the driver's version.
report::Process identify(const settings::Surroundings& surroundings, bool record_args);

/// The whole command line; or only the program and, after an interpreter, its script or module.
std::string describe_command(const std::vector<std::string_view>& arguments, bool whole);

/// The calling thread's, as the kernel numbers it.
int thread_id();

}  // namespace corral::host
