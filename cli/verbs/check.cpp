// corral check: a verdict on reports, for CI.

#include <fmt/format.h>

#include "cli/console.hpp"
#include "cli/formats/formats.hpp"
#include "cli/job/sentences.hpp"
#include "cli/verbs/verbs.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

std::vector<std::string> failures_of(const ReportFile& report, const CheckOptions& options) {
  std::vector<std::string> failures;
  const std::string who = report::printable(process_label(report.process));
  if (options.require_complete && !report.complete) failures.push_back(who + " did not finish.\n");
  for (const report::Device& device : report.devices) {
    const auto hold_to = [&](std::optional<Bytes> budget, const pool::Stat& stat, const char* what) {
      if (!budget || stat.all.peak <= *budget) return;
      failures.push_back(fmt::format("{} {} {} on GPU {}, which is {} over the budget of {}.\n", who, what,
                                     report::format_bytes(stat.all.peak), device.ordinal,
                                     report::format_bytes(stat.all.peak - *budget), report::format_bytes(*budget)));
    };
    hold_to(options.max_peak, device.stats.requested_bytes, "requested");
    hold_to(options.max_reserved, device.stats.reserved_bytes, "reserved");
  }
  return failures;
}

}  // namespace

int check(const CheckOptions& options) {
  const ReportFiles files = read_reports(options.paths);
  if (files.reports.empty()) return status_unusable;
  const Job job(files.reports);
  for (const std::string& caveat : caveats(job)) complain(caveat);

  std::vector<std::string> failures;
  for (const Cause& cause : job.causes) {
    if (cause.example->severity >= options.severity) failures.push_back(cause_text(cause, job, SIZE_MAX));
  }
  for (const ReportFile& report : job.reports) {
    for (std::string& failure : failures_of(report, options)) failures.push_back(std::move(failure));
  }

  const bool usable = files.unusable.empty();
  const char* verdict = !failures.empty() ? "Failed" : usable ? "Passed" : "No verdict";
  write_output(fmt::format("{}{}: {} in {}{}.\n", fmt::join(failures, ""), verdict,
                           report::counted(failures.size(), "problem"), report::counted(job.reports.size(), "report"),
                           usable ? "" : fmt::format("; {} could not be used", files.unusable.size())));
  if (!usable) return status_unusable;
  return failures.empty() ? status_ok : status_failed;
}

}  // namespace corral::cli
