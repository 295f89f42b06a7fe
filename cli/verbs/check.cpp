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
    const auto hold_to = [&](std::optional<Bytes> budget, Bytes peak, const char* what, const std::string& detail) {
      if (!budget || peak <= *budget) return;
      failures.push_back(fmt::format("{} {} {} on GPU {}, which is {} over the budget of {}{}.\n", who, what,
                                     report::format_bytes(peak), device.ordinal, report::format_bytes(peak - *budget),
                                     report::format_bytes(*budget), detail));
    };
    hold_to(options.max_total, device.ledger.peak_total_bytes, device.ledger.measured ? "held" : "held an estimated",
            ": " + report::describe_groups(device.ledger, report::Moment::peak));
    hold_to(options.max_peak, device.stats.requested_bytes.all.peak, "requested", "");
    hold_to(options.max_reserved, device.stats.reserved_bytes.all.peak, "reserved", "");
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

  const bool usable = files.unusable.empty() && !job.is_outdated();
  const char* verdict = !failures.empty()            ? "Failed"
                        : !usable                    ? "No verdict"
                        : job.unseen_pools().empty() ? "Passed"
                                                     : "Passed, as far as corral can see";
  write_output(fmt::format("{}{}: {} in {}{}.\n", fmt::join(failures, ""), verdict,
                           report::counted(failures.size(), "problem"), report::counted(job.reports.size(), "report"),
                           usable                   ? ""
                           : files.unusable.empty() ? "; later ones could not be saved"
                                                    : fmt::format("; {} could not be used", files.unusable.size())));
  if (!usable) return status_unusable;
  return failures.empty() ? status_ok : status_failed;
}

}  // namespace corral::cli
