// Two formats of one record a line: folded stacks for flame graphs, and RMM's log.
#pragma once

#include "cli/input/trace.hpp"

namespace corral::cli {

/// "GPU 1;thread;outermost;innermost BYTES" for each holder at the peak, or else at the end.
std::string folded_stacks(const report::Report& report, bool at_peak);

/// The calls that concern the pool. Time starts at midnight, and every stream is 0.
std::string rmm_log(const Trace& trace);

}  // namespace corral::cli
