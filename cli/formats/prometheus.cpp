// Prometheus's text format. Labels are a GPU, a rank, and words from corral's own tables: never a pid, a thread or a
// line, which would make a new series in every run.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/formats/formats.hpp"
#include "cli/job/vitals.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

class Gauge {
 public:
  Gauge(const char* name, const char* help) : name_(name), help_(help) {}

  void add(const std::string& labels, auto value) { series_[labels] += static_cast<double>(value); }
  void raise(const std::string& labels, double value) { series_[labels] = std::max(series_[labels], value); }

  std::string text() const {
    std::string text = fmt::format("# HELP corral_{0} {1}\n# TYPE corral_{0} gauge\n", name_, help_);
    for (const auto& [labels, value] : series_) text += fmt::format("corral_{}{{{}}} {}\n", name_, labels, value);
    return text;
  }

 private:
  const char* name_;
  const char* help_;
  std::map<std::string, double> series_;
};

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : report::printable(value)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

/// A later release's word, or a damaged one, is "other".
std::string_view known(std::string_view word, const auto& table, auto name_of) {
  return std::any_of(table.begin(), table.end(), [&](const auto& row) { return name_of(row) == word; }) ? word
                                                                                                        : "other";
}

// A program can give its own pool any name.
std::string labels_of(const report::LedgerEntry& entry) {
  const std::string_view kind = known(entry.kind, report::entry_kinds, std::mem_fn(&report::EntryKindRow::key));
  const bool has_own_name = kind != entry.kind || kind == row_of(report::EntryKind::block).key ||
                            kind == row_of(report::EntryKind::block_cache).key;
  return label("kind", kind) + ',' + label("library", has_own_name ? "other" : entry.library);
}

}  // namespace

std::string prometheus_metrics(std::span<const ReportFile> reports) {
  Gauge processes("processes", "Processes with a report. One that was killed on another host counts as running.");
  Gauge saved("report_timestamp_seconds", "When the latest report was saved, which is only after a change.");
  Gauge used("gpu_memory_bytes", "What nvidia-smi shows for the running processes.");
  Gauge peak("gpu_memory_peak_bytes", "The most that any one process had.");
  Gauge owned("gpu_memory_owned_bytes", "The running processes' memory, by its owner.");
  Gauge by_role("gpu_memory_role_bytes", "The running processes' tensors, by what they are for.");
  Gauge findings("findings", "Findings that are not suppressed.");

  const std::string this_host = host::Surroundings::of_this_process().host;
  for (const ReportFile& report : reports) {
    const std::string rank = label("rank", report.process.rank ? std::to_string(*report.process.rank) : "");
    const int runs = has_ended(state_of(report, this_host)) ? 0 : 1;
    processes.add(rank + R"(,state="running")", runs);
    processes.add(rank + R"(,state="exited")", 1 - runs);
    saved.raise(rank, saved_at(report));
    for (const report::Device& device : report.devices) {
      const std::string gpu = label("gpu", device.uuid) + ',' + rank;
      used.add(gpu, runs * device.ledger.on_device());
      peak.raise(gpu, static_cast<double>(device.ledger.peak_total_bytes));
      for (const report::LedgerEntry& entry : device.ledger.entries)
        owned.add(gpu + ',' + labels_of(entry), runs * entry.bytes);
      owned.add(gpu + R"(,kind="unexplained",library="unknown")", runs * device.ledger.unexplained_bytes);
      const report::RoleSums sums = report::sum_by_role(device.end);
      for (std::size_t role = 1; device.highs && role < sums.size(); ++role)
        by_role.add(gpu + ',' + label("role", report::roles[role].key), runs * sums[role]);
    }
    for (const report::Finding& finding : report.findings) {
      const std::string kind = label("kind", known(finding.kind, report::kind::all, std::identity{}));
      if (!finding.suppressed)
        findings.add(fmt::format("{},{},{}", kind, rank, label("severity", name_of(finding.severity))), 1);
    }
  }
  return processes.text() + saved.text() + used.text() + peak.text() + owned.text() + by_role.text() + findings.text();
}

}  // namespace corral::cli
