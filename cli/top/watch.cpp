#include "cli/top/watch.hpp"

#include <algorithm>
#include <set>

#include "host/startup.hpp"

namespace corral::cli {

JobWatch::JobWatch(std::vector<std::string> paths, bool all)
    : paths_(std::move(paths)), all_(all), host_(host::Surroundings::of_this_process().host) {}

void JobWatch::refresh() {
  files_ = reader_.read(paths_);
  std::map<ProcessKey, Watched> present;
  for (const ReportFile& report : files_.reports) {
    const auto [entry, is_new] = present.try_emplace(key_of(report));
    if (!is_new) continue;
    if (auto known = processes_.extract(entry->first)) entry->second = std::move(known.mapped());
    follow(report, entry->second);
  }
  processes_ = std::move(present);
  if (!all_) leave_out_earlier_runs();
  job_ = Job(files_.reports);
}

void JobWatch::follow(const ReportFile& report, Watched& process) const {
  // One that was gone, and has saved again, is in a container that has this host's name and its own pids.
  if (process.state == State::gone && report.process.elapsed > process.elapsed) process.out_of_sight = true;
  process.elapsed = report.process.elapsed;
  process.state = process.out_of_sight && !report.complete ? State::remote : state_of(report, host_);
  if (has_ended(process.state)) {
    process.history = {};
  } else {
    process.history.add(report, read_clock(CLOCK_MONOTONIC));
  }
}

void JobWatch::leave_out_earlier_runs() {
  std::optional<double> earliest;
  for (const ReportFile& report : files_.reports) {
    const double started = report.process.started;
    if (!has_ended(state(report))) earliest = std::min(earliest.value_or(started), started);
  }
  // A job that has ended stays in view until the next begins.
  if (earliest) job_started_ = earliest;

  std::set<std::string> runs;
  for (const ReportFile& report : files_.reports) {
    if (!has_ended(state(report)) || saved_at(report) >= job_started_) runs.insert(report.process.run);
  }
  left_out_ = std::erase_if(files_.reports, [&](const ReportFile& report) {
    return !runs.contains(report.process.run) && std::count(paths_.begin(), paths_.end(), report.path) == 0;
  });
}

}  // namespace corral::cli
