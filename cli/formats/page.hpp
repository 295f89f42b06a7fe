// A job as one HTML page, with no script and nothing to fetch.
#pragma once

#include "cli/job/job.hpp"

namespace corral::cli {

/// `unusable` names the files that should have been part of it.
std::string job_page(const Job& job, const std::vector<std::string>& unusable);

}  // namespace corral::cli
