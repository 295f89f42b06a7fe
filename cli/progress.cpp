#include "cli/progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "host/files.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// One for all the tasks of a command: several short ones make a long wait too.
Clock::time_point silent_until() {
  static const Clock::time_point time = Clock::now() + std::chrono::seconds(1);
  return time;
}
bool silenced = false;

bool is_in_foreground() { return tcgetpgrp(STDERR_FILENO) == getpgrp(); }

}  // namespace

Progress::~Progress() {
  if (columns_used_ > 0 && is_in_foreground())
    host::write_all(STDERR_FILENO, fmt::format("\r{:{}}\r", "", columns_used_));
}

void Progress::silence() { silenced = true; }

void Progress::count(std::uint64_t done, std::uint64_t total) {
  if (is_due()) show(fmt::format("{} of {}", done, total));
}

void Progress::show_share(std::uint64_t done, std::uint64_t total) {
  if (!is_due()) return;
  show(total > 0 ? fmt::format("{:.0f}%", 100 * std::min(share(done, total), 1.0)) : report::format_bytes(done));
}

bool Progress::is_due() {
  const Clock::time_point time = Clock::now();
  if (silenced || time < std::max(next_, silent_until())) return false;
  next_ = time + std::chrono::milliseconds(100);
  return is_in_foreground();
}

void Progress::show(const std::string& figure) {
  std::string line =
      fmt::format("{:{}}", fmt::format("corral: {}: {}", task_, figure), std::max<std::size_t>(columns_used_, 1));
  // A line that wrapped could not be written over.
  winsize window{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 && line.size() >= window.ws_col)
    line.resize(window.ws_col - 1);
  columns_used_ = line.size();
  host::write_all(STDERR_FILENO, '\r' + line);
}

}  // namespace corral::cli
