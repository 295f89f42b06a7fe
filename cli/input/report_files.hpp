// Reports read from the files and directories that a user names.
#pragma once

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

  int exit_status() const;
};

/// Throws Unusable.
ReportFile read_report(const std::string& path, report::Detail detail = report::Detail::brief);

/// A directory stands for its .json files. Each file that cannot be used gets a line on stderr.
ReportFiles read_reports(const std::vector<std::string>& paths, report::Detail detail = report::Detail::brief);

}  // namespace corral::cli
