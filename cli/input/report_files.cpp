#include "cli/input/report_files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "base/typed_text.hpp"
#include "cli/console.hpp"
#include "cli/progress.hpp"
#include "host/files.hpp"
#include "report/trace_format.hpp"

namespace corral::cli {

struct ReportReader::Attempt {
  std::string path;
  bool may_be_foreign = false;  ///< It was only found in a directory, and is not named like a report.
  std::string problem;
  bool passed_over = false;
  report::Report report;
  std::array<std::int64_t, 4> version{};
};

namespace {

namespace fs = std::filesystem;
using Attempt = ReportReader::Attempt;

/// Differs once the file is replaced or written to. A pipe's does not, so it is read only once.
std::array<std::int64_t, 4> version_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return {};
  if (!S_ISREG(status.st_mode)) return {-1};
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

/// Unlike host::read_file, waits for the writer of a named pipe.
std::string report_bytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::error_code unknown;
  const std::uintmax_t size = fs::file_size(path, unknown);
  std::string bytes;
  std::array<char, 64 * KiB> block{};
  for (bytes.reserve(unknown ? 0 : std::min(size, largest_report_file)); file;) {
    bytes.append(block.data(), file.read(block.data(), block.size()).gcount());
    if (bytes.starts_with(report::trace_signature)) {
      throw report::BadReport("is a trace, not a report: corral replay and corral export read it");
    }
    if ((unknown ? bytes.size() : size) > largest_report_file) {
      throw report::BadReport(fmt::format("is larger than the limit of {} MiB", largest_report_file / MiB));
    }
  }
  if (!file.eof()) throw report::BadReport("cannot be read: " + host::error_text(errno));
  return bytes;
}

void try_to_read(Attempt& attempt, report::Detail detail) {
  try {
    attempt.report = report::from_json(report_bytes(attempt.path), detail);
  } catch (const report::ForeignJson& foreign) {
    attempt.problem = foreign.what();
    attempt.passed_over = attempt.may_be_foreign;
  } catch (const report::BadReport& bad) {
    attempt.problem = bad.what();
  }
}

void add_directory(const std::string& path, std::vector<Attempt>& attempts) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const std::string name = lower_case(entry.path().filename().string());
    std::error_code vanished;
    if (name.ends_with(".json") && !name.starts_with("._") && entry.is_regular_file(vanished)) files.push_back(entry);
  }
  std::sort(files.begin(), files.end());
  for (const fs::path& file : files) attempts.push_back({file, !file.filename().string().starts_with("corral")});
  if (files.empty()) attempts.push_back({.path = path, .problem = error ? error.message() : "holds no .json file"});
}

std::vector<Attempt> attempts_for(const std::vector<std::string>& paths) {
  std::vector<Attempt> attempts;
  for (const std::string& path : paths) {
    if (std::error_code missing; fs::is_directory(path, missing)) {
      add_directory(path, attempts);
    } else {
      attempts.push_back({path});
    }
  }
  return attempts;
}

void read_all(const std::vector<Attempt*>& attempts, report::Detail detail) {
  std::atomic<std::size_t> next = 0, done = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < attempts.size(); index = next++, ++done) {
      if (attempts[index]->problem.empty()) try_to_read(*attempts[index], detail);
    }
  };
  const std::size_t threads = std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
  std::vector<std::future<void>> workers(std::min(threads, attempts.size()));
  for (auto& worker : workers) worker = std::async(work);
  Progress progress("reading reports");
  for (auto& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout)
      progress.count(done, attempts.size());
    worker.get();
  }
}

/// Of two copies of one process's report, the later is kept.
void sort_by_process(std::vector<ReportFile>& reports) {
  const auto identity = [](const ReportFile& file) {
    return std::tie(file.process.rank, file.process.host, file.process.pid, file.process.started, file.process.run);
  };
  std::stable_sort(reports.begin(), reports.end(), [&](const ReportFile& one, const ReportFile& other) {
    if (identity(one) != identity(other)) return identity(one) < identity(other);
    return std::tie(one.complete, one.process.elapsed) > std::tie(other.complete, other.process.elapsed);
  });
  const auto same = [&](const ReportFile& one, const ReportFile& other) {
    return identity(one) == identity(other) && (one.process.started != 0 || one.path == other.path);
  };
  reports.erase(std::unique(reports.begin(), reports.end(), same), reports.end());
}

ReportFiles outcome_of(std::vector<Attempt> attempts) {
  ReportFiles files;
  for (Attempt& attempt : attempts) {
    if (attempt.problem.empty()) {
      files.reports.push_back({std::move(attempt.report), attempt.path});
      continue;
    }
    files.problems.push_back(
        fmt::format("{}: {}{}", attempt.path, attempt.problem, attempt.passed_over ? "; passed over" : ""));
    if (!attempt.passed_over) files.unusable.push_back(attempt.path);
  }
  sort_by_process(files.reports);
  return files;
}

}  // namespace

int ReportFiles::exit_status() const { return unusable.empty() && !reports.empty() ? status_ok : status_unusable; }

ReportFile read_report(const std::string& path, report::Detail detail) {
  Attempt attempt{path};
  try_to_read(attempt, detail);
  if (!attempt.problem.empty()) throw Unusable(path, attempt.problem);
  return {std::move(attempt.report), path};
}

ReportFiles read_reports(const std::vector<std::string>& paths, report::Detail detail) {
  std::vector<Attempt> attempts = attempts_for(paths);
  std::vector<Attempt*> all;
  all.reserve(attempts.size());
  for (Attempt& attempt : attempts) all.push_back(&attempt);
  read_all(all, detail);
  ReportFiles files = outcome_of(std::move(attempts));
  for (const std::string& problem : files.problems) complain(problem);
  return files;
}

ReportFiles ReportReader::read(const std::vector<std::string>& paths) {
  std::vector<Attempt> attempts = attempts_for(paths);
  std::vector<Attempt*> changed;
  decltype(latest_) kept;
  for (Attempt& attempt : attempts) {
    attempt.version = version_of(attempt.path);
    const auto known = latest_.find(attempt.path);
    if (attempt.problem.empty() && known != latest_.end() && known->second->version == attempt.version) {
      attempt = *known->second;
      kept.insert(*known);
    } else {
      changed.push_back(&attempt);
    }
  }
  read_all(changed, report::Detail::brief);
  for (const Attempt* attempt : changed) kept[attempt->path] = std::make_shared<Attempt>(*attempt);
  latest_ = std::move(kept);
  return outcome_of(std::move(attempts));
}

}  // namespace corral::cli
