// corral html: reports as a page to look at.

#include "cli/console.hpp"
#include "cli/formats/formats.hpp"
#include "cli/verbs/verbs.hpp"

namespace corral::cli {

int html(const HtmlOptions& options) {
  const ReportFiles files = read_reports(options.paths, report::Detail::full);
  if (files.reports.empty()) return status_unusable;
  for (const ReportFile& report : files.reports) refuse_to_overwrite(report.path, options.output);
  write_output(job_page(Job(files.reports), files.unusable), options.output);
  if (options.output != "-") complain("wrote " + options.output);
  return files.exit_status();
}

}  // namespace corral::cli
