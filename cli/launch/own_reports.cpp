#include "cli/launch/launch.hpp"

#include <fmt/format.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <span>

#include "cli/console.hpp"
#include "cli/progress.hpp"
#include "settings/settings.hpp"

namespace corral::cli {
namespace {

/// Matches every expansion of the placeholders, and the suffix that the library adds where a name is taken.
std::string wildcard_for(std::string_view pattern) {
  std::string wildcard;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '%' && at + 1 < pattern.size() && pattern[++at] != '%') {
      if (pattern[at] == 'q') at = std::min(pattern.find('}', at), pattern.size());
      wildcard += '*';
      continue;
    }
    if (std::string_view("*?[\\").find(pattern[at]) != std::string::npos) wildcard += '\\';
    wildcard += pattern[at];
  }
  const std::size_t dot = wildcard.rfind('.');
  const bool has_extension = dot != std::string::npos && dot > wildcard.rfind('/') + 1;
  return wildcard.insert(has_extension ? dot : wildcard.size(), "*");
}

std::vector<ReportFile> reports_since(const std::string& pattern, double start, const std::string& this_host) {
  constexpr double clock_skew = 60;  // Between this host and a file server, or another host.
  std::vector<ReportFile> reports;
  glob_t matches{};
  glob(wildcard_for(pattern).c_str(), 0, nullptr, &matches);
  Progress progress("reading reports");
  for (std::size_t done = 0; const char* path : std::span(matches.gl_pathv, matches.gl_pathc)) {
    progress.count(done++, matches.gl_pathc);
    struct stat status {};
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (static_cast<double>(status.st_mtime) < start - clock_skew) continue;
    try {
      ReportFile report = read_report(path);
      const double earliest = start - (report.process.host == this_host ? 0 : clock_skew);
      if (report.process.started >= earliest) reports.push_back(std::move(report));
    } catch (const Unusable&) {
      continue;  // The library replaces a report all at once, so this is some other file.
    }
  }
  globfree(&matches);
  return reports;
}

}  // namespace

std::vector<ReportFile> own_reports(const std::string& pattern, std::chrono::system_clock::time_point start,
                                    const Ending& ending) {
  const auto here = settings::Surroundings::of_this_process();
  std::vector<ReportFile> reports = reports_since(pattern, seconds(start.time_since_epoch()), here.host);
  const auto is_descendant = [&](const report::Process& process) {
    const auto& descendants = ending.descendants.all();
    return process.host == here.host &&
           (descendants.contains(process.pid) || descendants.contains(process.parent_pid) ||
            process.run.starts_with(fmt::format("{}-{}-", here.host, ending.pid)));
  };

  // A launcher's ranks may be on other hosts, or children of its daemon. But where this process is itself one of
  // the ranks, the others' reports are their own to tell.
  const bool is_a_rank = here.variable("PMIX_NAMESPACE") || here.slurm_step() || here.variable("FLUX_TASK_RANK") ||
                         here.variable("PALS_APID");
  const auto slurm_job = here.variable("SLURM_JOB_ID");
  std::set<std::string> runs;
  for (const ReportFile& report : reports) {
    const std::string& run = report.process.run;
    const bool is_step = run.starts_with(slurm_job ? "slurm-" + *slurm_job + '.' : "slurm-") ||
                         run.starts_with("flux-") || run.starts_with("pals-");
    if (!is_a_rank && (is_descendant(report.process) || is_step)) runs.insert(run);
  }
  std::erase_if(reports, [&](const ReportFile& report) {
    return !is_descendant(report.process) && !runs.contains(report.process.run);
  });
  std::stable_sort(reports.begin(), reports.end(), [](const ReportFile& one, const ReportFile& other) {
    return one.process.rank < other.process.rank;
  });
  return reports;
}

}  // namespace corral::cli
