// A job as text for a terminal.
#pragma once

#include "cli/job/job.hpp"

namespace corral::cli {

/// The first finding of this cause in full, and how far it has spread over the first `most` GPUs.
std::string cause_text(const Cause& cause, const Job& job, std::size_t most);

/// Findings first, then memory, threads and the pools' health. Without `all`, notes and long lists are cut short.
std::string job_text(const Job& job, bool all);

}  // namespace corral::cli
