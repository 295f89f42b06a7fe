// corral export: a report or a trace, for the viewers that people already use.

#include <unistd.h>

#include <filesystem>
#include <ostream>

#include "base/typed_text.hpp"
#include "cli/console.hpp"
#include "cli/formats/formats.hpp"
#include "cli/input/report_files.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/verbs/verbs.hpp"
#include "host/files.hpp"

namespace corral::cli {
namespace {

/// A pipe cannot be looked into and then read, so it is taken for a report unless the format needs a trace.
bool holds_a_report(const ExportOptions& options) {
  if (std::error_code missing; !std::filesystem::is_regular_file(options.path, missing)) return options.format != "rmm";
  const std::string start = plain_text(host::read_file(options.path, 4 * KiB).value_or(""));
  return trim(start).starts_with('{');
}

ReportFile whole_report(const std::string& path) try {
  return read_report(path, report::Detail::full);
} catch (const Unusable& problem) {
  if (std::error_code missing; !std::filesystem::is_fifo(path, missing)) throw;
  throw Unusable(std::string(problem.what()) + ". For this format a pipe must hold a report: give a trace as a file");
}

std::string from_report(const ExportOptions& options) {
  const ReportFile report = whole_report(options.path);
  if (options.format == "rmm") throw Unusable(options.path, "is a report; rmm needs a trace, from corral run --trace");
  if (options.format == "pytorch") {
    if (report.omitted.blocks > 0 || report.omitted.chunks > 0)
      complain(options.path + ": some chunks or blocks did not fit in the report, and are missing here too");
    return pytorch_snapshot(report);
  }
  if (report.stacks_sampled) complain(options.path + ": some stacks were not recorded");
  return folded_stacks(report, options.at == "peak");
}

// Where the trace is kept whole, it is read before the output is opened: a link's target is written in place.
void export_trace(const ExportOptions& options, const Output& output) {
  if (options.format == "perfetto") {
    const auto read = [&](TraceSink& sink) { read_trace(options.path, &sink); };
    return output.write([&](std::ostream& out) { write_perfetto_events(read, out); });
  }
  const Trace trace = read_trace(options.path);
  if (options.format == "folded")
    throw Unusable(options.path, "is a trace, which has no stacks; folded needs a report");
  const auto write = options.format == "pytorch" ? write_pytorch_snapshot : write_rmm_log;
  output.write([&](std::ostream& out) { write(trace, out); });
}

/// The collector may read at any moment, so the file is replaced in one step. A directory that is empty has no jobs.
int export_metrics(const ExportOptions& options, const Output& output) {
  std::error_code missing;
  const bool is_idle =
      std::filesystem::is_directory(options.path, missing) && std::filesystem::is_empty(options.path, missing);
  const ReportFiles files = is_idle ? ReportFiles{} : read_reports({options.path});
  if (files.reports.empty() && !is_idle) return status_unusable;
  output.write(prometheus_metrics(files.reports));
  return is_idle ? status_ok : files.exit_status();
}

}  // namespace

int export_file(const ExportOptions& options) {
  const Output output(options.output, options.format);
  if (options.format == "prometheus") return export_metrics(options, output);
  if (options.format == "pytorch" && options.output == "-" && isatty(STDOUT_FILENO) != 0) {
    throw Unusable("a snapshot is binary; give -o snapshot.pickle");
  }
  if (std::error_code missing; std::filesystem::equivalent(options.path, options.output, missing))
    throw Unusable(options.output, "is the input; give another output");
  if (!holds_a_report(options)) {
    if (options.output == "-" && isatty(STDOUT_FILENO) != 0) Progress::silence();
    export_trace(options, output);
  } else if (options.format == "perfetto") {
    output.write([&](std::ostream& out) { write_perfetto_events(whole_report(options.path), out); });
  } else {
    output.write(from_report(options));
  }
  return status_ok;
}

}  // namespace corral::cli
