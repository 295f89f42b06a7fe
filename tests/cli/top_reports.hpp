// Reports for top to watch.
#pragma once

#include "host/identity.hpp"
#include "host/startup.hpp"
#include "tests/cli/command.hpp"

namespace cli_test {

/// Rank N has 1000 + 100 N MiB of tensors at its peak.
inline Report rank_report(int rank, bool strays = false) {
  return with_ledger(sample_report(rank, strays), (1000 + 100 * rank) * MiB);
}

/// As if the process with this pid, on this host, had just saved it.
inline Report as_of_now(Report report, int pid) {
  report.complete = false;
  report.process.host = corral::host::Surroundings::of_this_process().host;
  report.process.pid = pid;
  report.process.started = corral::seconds(corral::read_clock(CLOCK_REALTIME)) - 2;
  report.process.run = "now";
  return report;
}

/// With a leak that alone would fill its GPU in ten minutes.
inline Report leaking(Report report) {
  report.findings.push_back({.kind = "steady-growth",
                             .severity = corral::report::Severity::warning,
                             .device = report.devices[0].ordinal,
                             .bytes = 300 * MiB,
                             .trend = corral::report::Trend{"tensor", 40, MiB, 1, 2.0 * MiB, 600},
                             .stack = {{"keep()", "/src/log.cpp", 9}}});
  report.complete = false;
  return report;
}

inline std::string line_with(const std::string& text, const std::string& part) {
  const std::size_t at = text.find(part);
  return at == std::string::npos ? "" : text.substr(at, text.find('\n', at) - at);
}

}  // namespace cli_test
