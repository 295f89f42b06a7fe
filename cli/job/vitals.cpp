#include "cli/job/vitals.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "host/files.hpp"
#include "host/memory.hpp"
#include "host/startup.hpp"

namespace corral::cli {
namespace {

/// Pids come round. A process that started after the report was saved did not write it.
bool started_after(int pid, double time) {
  constexpr std::size_t start_field = 22;
  constexpr double clock_slack = 2;
  const auto ticks = host::stat_field(pid, start_field);
  const double boot = seconds(read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME));
  return ticks && boot + static_cast<double>(*ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)) > time + clock_slack;
}

}  // namespace

State state_of(const report::Report& report, std::string_view this_host) {
  if (report.complete) return State::exited;
  if (report.process.host != this_host) return State::remote;
  const int pid = report.process.pid;
  if (pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH) || started_after(pid, saved_at(report))) return State::gone;

  const std::string status = host::read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  const auto is = [&](char letter) { return status.find(fmt::format("\nState:\t{}", letter)) != std::string::npos; };
  // A main thread that has ended is a zombie while the others work on.
  if (is('Z') && host::keyed_number(status, "Threads:") <= 1U) return State::gone;
  return is('T') ? State::stopped : State::running;
}

}  // namespace corral::cli
