// The command's verbs, each with its options. Each returns the exit status, or throws Unusable.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/finding.hpp"

namespace corral::cli {

using Paths = std::vector<std::string>;

/// Values as typed, by the name of their variable.
using Assignments = std::map<std::string, std::string>;

struct RunOptions {
  std::vector<std::string> command;
  Assignments settings;
  std::string library;
  int error_exitcode = 0;
  report::Severity severity = report::Severity::warning;
  bool quiet = false;
};
int run(const RunOptions& options);

struct SummaryOptions {
  Paths paths;
  bool json = false;
  bool all = false;
};
int summary(const SummaryOptions& options);

struct TopOptions {
  Paths paths;
  Time interval = std::chrono::seconds(1);
  bool once = false;
  bool all = false;
};
int top(const TopOptions& options);

struct CheckOptions {
  Paths paths;
  report::Severity severity = report::Severity::warning;
  std::optional<Bytes> max_peak;
  std::optional<Bytes> max_reserved;
  std::optional<Bytes> max_total;
  bool require_complete = false;
};
int check(const CheckOptions& options);

struct DiffOptions {
  std::string before;
  std::string after;
  std::string page;  ///< Empty for text.
};
int diff(const DiffOptions& options);

struct HtmlOptions {
  Paths paths;
  std::string output = "corral.html";
};
int html(const HtmlOptions& options);

struct ExportOptions {
  std::string path;
  std::string format;
  std::string output = "-";
  std::string at = "peak";
};
int export_file(const ExportOptions& options);

struct ReplayOptions {
  std::string path;
  Assignments settings;  ///< Each is a list of values to compare, separated by commas.
  double headroom_percent = 10;
  bool json = false;
};
int compare_replays(const ReplayOptions& options);

struct DoctorOptions {
  std::string library;
};
int doctor(const DoctorOptions& options);

/// The CUDA program that `doctor` runs under the library.
int probe();

}  // namespace corral::cli
