// The stray rules of docs/strays.md, as a pure function of the facts.
#pragma once

#include "report/facts.hpp"

namespace corral::report {

/// What a context costs where NVML cannot tell: measured on an H100 with driver 580.
inline constexpr Bytes estimated_context_bytes = 523 * MiB;

/// Threads with the same fault make one finding. While the process runs, a case that may yet turn out to be
/// deliberate gives nothing until the grace period is over.
std::vector<Finding> find_strays(const Facts& facts);

}  // namespace corral::report
