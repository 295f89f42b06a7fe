// A job as it is now: its reports, read again and again, and what only the passing of time shows.
#pragma once

#include "cli/job/job.hpp"
#include "cli/job/vitals.hpp"

namespace corral::cli {

/// Host, pid and start.
using ProcessKey = std::tuple<std::string, int, double>;

inline ProcessKey key_of(const report::Report& report) {
  return {report.process.host, report.process.pid, report.process.started};
}

class JobWatch {
 public:
  /// Without `all`, a directory's reports from before the running job began are left out.
  JobWatch(std::vector<std::string> paths, bool all);

  /// Pointers into the reports do not outlast this.
  void refresh();

  const std::vector<std::string>& paths() const { return paths_; }
  const ReportFiles& files() const { return files_; }
  const Job& job() const { return job_; }
  std::size_t left_out() const { return left_out_; }

  /// Requires one of the job's reports.
  State state(const ReportFile& report) const { return processes_.at(key_of(report)).state; }

 private:
  struct Watched {
    State state = State::running;
    Time elapsed{};
    bool missing = false;  ///< At the last look, there was no such process.
    bool out_of_sight = false;
  };

  void read_states();
  void follow(const ReportFile& report, Watched& process) const;
  void leave_out_earlier_runs();

  std::vector<std::string> paths_;
  bool all_;
  std::string host_;
  ReportReader reader_;
  ReportFiles files_;
  Job job_{{}};
  std::map<ProcessKey, Watched> processes_;
  std::optional<double> job_started_;
  std::size_t left_out_ = 0;
};

}  // namespace corral::cli
