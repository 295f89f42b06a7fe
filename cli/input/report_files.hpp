// Reports read from the files and directories that a user names.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "report/json.hpp"

namespace corral::cli {

inline constexpr Bytes largest_report_file = 64 * MiB;

struct ReportFile : report::Report {
  std::string path;
};

struct ReportFiles {
  std::vector<ReportFile> reports;  ///< By rank, then host and pid. No process comes twice.
  std::vector<std::string> unusable;
  std::vector<std::string> problems;  ///< A line for each of those, and for each file that was passed over.

  int exit_status() const;
};

/// Throws Unusable.
ReportFile read_report(const std::string& path, report::Detail detail = report::Detail::brief);

/// A directory stands for its .json files. Each file that cannot be used gets a line on stderr.
ReportFiles read_reports(const std::vector<std::string>& paths, report::Detail detail = report::Detail::brief);

/// Reads the same paths again and again, and parses only the files that have changed. It prints no problem.
class ReportReader {
 public:
  ReportFiles read(const std::vector<std::string>& paths);

  struct Attempt;

 private:
  std::map<std::string, std::shared_ptr<const Attempt>> latest_;
};

}  // namespace corral::cli
