// corral html: reports as a page to look at.

#include "cli/console.hpp"
#include "cli/output.hpp"
#include "cli/page/page.hpp"
#include "cli/verbs/verbs.hpp"

namespace corral::cli {

int html(const HtmlOptions& options) {
  const Output output(options.output, "html");
  const ReportFiles files = read_reports(options.paths, report::Detail::full);
  if (files.reports.empty()) return status_unusable;
  output.write(job_page(Job(files.reports), files.unusable));
  if (options.output != "-") complain("wrote " + options.output);
  return files.exit_status();
}

}  // namespace corral::cli
