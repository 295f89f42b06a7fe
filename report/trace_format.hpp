// The call trace's text format: see docs/report.md.
#pragma once

#include <string_view>

namespace corral::report {

inline constexpr std::string_view trace_signature = "# corral-trace ";
inline constexpr int trace_version = 1;
inline constexpr std::string_view trace_columns = "time_ns,tid,device,call,address,bytes";
inline constexpr std::string_view trace_cut_short = "# cut short at CORRAL_TRACE_LIMIT";

/// Whether a file that starts with `head` is a trace as corral wrote it.
inline bool starts_trace(std::string_view head) { return head.starts_with(trace_signature); }

}  // namespace corral::report
