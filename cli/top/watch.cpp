#include "cli/top/watch.hpp"

#include <algorithm>
#include <set>

#include "host/startup.hpp"

namespace corral::cli {
namespace {

/// Whether another run has started the same rank of the same program since this report was saved. From another host,
/// that is the only sign that a run was killed.
bool has_successor(const ReportFile& report, const std::vector<ReportFile>& reports) {
  return std::any_of(reports.begin(), reports.end(), [&](const ReportFile& other) {
    return other.process.rank == report.process.rank && other.process.started > saved_at(report) &&
           other.process.command == report.process.command && other.process.run != report.process.run;
  });
}

}  // namespace

JobWatch::JobWatch(std::vector<std::string> paths, bool all)
    : paths_(std::move(paths)), all_(all), host_(host::Surroundings::of_this_process().host) {}

void JobWatch::refresh() {
  read_states();
  const auto is_in_doubt = [](const auto& entry) {
    return entry.second.missing && entry.second.state == State::running;
  };
  if (std::any_of(processes_.begin(), processes_.end(), is_in_doubt)) read_states();
  if (!all_) leave_out_earlier_runs();
  job_ = Job(files_.reports);
}

void JobWatch::read_states() {
  files_ = reader_.read(paths_);
  std::map<ProcessKey, Watched> present;
  for (const ReportFile& report : files_.reports) {
    const auto [entry, is_new] = present.try_emplace(key_of(report));
    if (!is_new) continue;
    if (auto known = processes_.extract(entry->first)) entry->second = known.mapped();
    follow(report, entry->second);
  }
  processes_ = std::move(present);
}

void JobWatch::follow(const ReportFile& report, Watched& process) const {
  // One that was gone, and has saved again, is in a container that has this host's name and its own pids.
  if (process.state == State::gone && report.process.elapsed > process.elapsed) process.out_of_sight = true;
  process.elapsed = report.process.elapsed;
  process.state = process.out_of_sight && !report.complete ? State::remote : state_of(report, host_);
  // It may have saved again, and ended, since its file was read. Only a later reading shows that it did not.
  const bool was_missing = std::exchange(process.missing, process.state == State::gone);
  if (process.missing && !was_missing) process.state = State::running;
}

void JobWatch::leave_out_earlier_runs() {
  const auto may_run = [&](const ReportFile& report) {
    return state(report) == State::remote ? !has_successor(report, files_.reports) : !has_ended(state(report));
  };
  std::optional<double> earliest;
  std::set<std::string> runs;
  for (const ReportFile& report : files_.reports) {
    if (!may_run(report)) continue;
    earliest = std::min(earliest.value_or(report.process.started), report.process.started);
    runs.insert(report.process.run);
  }
  // A job that has ended stays in view until the next begins.
  if (earliest) job_started_ = earliest;

  for (const ReportFile& report : files_.reports) {
    if (saved_at(report) >= job_started_) runs.insert(report.process.run);
  }
  left_out_ = std::erase_if(files_.reports, [&](const ReportFile& report) {
    return !runs.contains(report.process.run) && std::count(paths_.begin(), paths_.end(), report.path) == 0;
  });
}

}  // namespace corral::cli
