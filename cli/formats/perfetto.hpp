// The JSON trace-event format that Perfetto and chrome://tracing read.
#pragma once

#include "cli/input/trace.hpp"

namespace corral::cli {

/// Each device's memory as counters; findings, phases and failures as instants.
std::string perfetto_events(const report::Report& report);

/// Each call as an instant on its thread, and each device's requested bytes as a counter.
std::string perfetto_events(const Trace& trace);

}  // namespace corral::cli
