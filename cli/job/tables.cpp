#include "cli/job/tables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/job/sentences.hpp"
#include "report/calls.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

/// Rows by the figure that ranks them. Equal ones stay in the order that they came.
using RankedRows = std::multimap<Bytes, Table::Row, std::greater<>>;

Table ranked_table(Table::Row headings, const RankedRows& rows) {
  Table table{std::move(headings)};
  for (const auto& [figure, row] : rows) table.rows.push_back(row);
  return table;
}

std::string outside_pool_of(const report::Device& device) {
  std::vector<std::string> kinds;
  for (const report::Outside& outside : device.outside_pool) {
    if (outside.peak_bytes > 0) kinds.push_back(report::format_bytes(outside.peak_bytes) + ' ' + outside.kind);
  }
  return fmt::format("{}", fmt::join(kinds, ", "));
}

}  // namespace

Table memory_table(const Job& job) {
  RankedRows rows;
  for (const ReportFile& report : job.reports) {
    for (const report::Device& device : report.devices) {
      if (!uses_cuda_malloc(device)) continue;
      const pool::Statistics& stats = device.stats;
      rows.emplace(job.reports.size() == 1 ? 0 : stats.reserved_bytes.all.peak,
                   Table::Row{process_label(report.process), std::to_string(device.ordinal),
                              report::format_bytes(stats.requested_bytes.all.peak),
                              report::format_bytes(stats.reserved_bytes.all.peak),
                              report::format_bytes(stats.requested_bytes.all.current),
                              std::to_string(stats.allocation.all.allocated), outside_pool_of(device)});
    }
  }
  return ranked_table(
      {"Process", ">GPU", ">Peak requested", ">Peak reserved", ">Still held", ">Allocations", "Peak outside the pool"},
      rows);
}

Table gpu_table(const Job& job) {
  Table table{{"GPU", "PCI id", "Name", ">Size", ">Sum of highs", "Held by"}};
  for (const auto& [key, gpu] : job.gpus) {
    table.rows.push_back({gpu_label(key), gpu.device->pci_id, gpu.device->name,
                          report::format_bytes(gpu.device->total_bytes), report::format_bytes(gpu.peak_total),
                          process_list(gpu.holders)});
  }
  return table;
}

Table host_memory_table(const Job& job) {
  RankedRows rows;
  for (const ReportFile& report : job.reports) {
    const report::HostMemory& memory = report.host_memory;
    rows.emplace(
        memory.peak_resident,
        Table::Row{process_label(report.process), report::format_bytes(memory.peak_resident),
                   report::format_bytes(memory.resident), report::format_bytes(memory.pinned),
                   memory.cgroup_limit ? report::format_bytes(*memory.cgroup_limit) : "none", report.process.command});
  }
  return ranked_table({"Process", ">Peak resident", ">Resident", ">Pinned", ">Cgroup limit", "Command"}, rows);
}

bool ThreadUse::strays() const {
  return std::any_of(devices.begin(), devices.end(), [](const auto& entry) { return entry.second.stray.has_value(); });
}

std::vector<ThreadUse> thread_uses(const report::Report& report) {
  std::map<std::pair<int, int>, std::optional<report::Severity>> strays;
  for (const report::Finding& finding : report.findings) {
    if (finding.suppressed || !finding.context || finding.severity == report::Severity::note) continue;
    auto& worst = strays[{finding.culprit.tid, finding.device}];
    worst = std::max(worst, std::optional(finding.severity));
  }

  std::vector<ThreadUse> uses;
  for (const report::Thread& thread : report.threads) {
    ThreadUse use{report::thread_label(thread.tid, thread.name) + (thread.main ? " (main)" : "") +
                  (thread.count > 1 ? fmt::format(" and {} like it", thread.count - 1) : "")};
    for (const report::CallCount& calls : thread.calls) {
      if (calls.device < 0) continue;
      DeviceUse& device = use.devices[calls.device];
      device.calls += calls.count;
      device.bytes += allocates(calls.call) ? calls.bytes : 0;
      device.on_default = device.on_default || !calls.chosen;
    }
    for (const report::Device& device : report.devices) {
      const auto stray = strays.find({thread.tid, device.ordinal});
      if (stray != strays.end()) use.devices[device.ordinal].stray = stray->second;
    }
    if (!use.devices.empty()) uses.push_back(std::move(use));
  }
  std::stable_partition(uses.begin(), uses.end(), std::mem_fn(&ThreadUse::strays));
  return uses;
}

std::string describe(const DeviceUse& use) {
  if (use.calls == 0) return "a context";
  return report::counted(use.calls, "call") + (use.bytes > 0 ? ", " + report::format_bytes(use.bytes) : "") +
         (use.on_default ? ", by default" : "");
}

}  // namespace corral::cli
