// corral summary: a process or a job, for a person or a script.

#include "cli/console.hpp"
#include "cli/formats/formats.hpp"
#include "cli/formats/json.hpp"
#include "cli/job/savings.hpp"
#include "cli/job/sentences.hpp"
#include "cli/verbs/verbs.hpp"

namespace corral::cli {
namespace {

Json or_null(const auto& optional) { return optional ? Json(*optional) : Json(); }

Json list_of(const auto& items, auto convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json pids_of(const Processes& processes) {
  return list_of(processes, [](const ReportFile* report) { return report->process.pid; });
}

Json cost_json(const std::pair<const GpuKey, StrayCost>& entry) {
  const auto& [gpu, cost] = entry;
  return {{"host", gpu.host},
          {"uuid", gpu.uuid},
          {"pids", pids_of(cost.processes)},
          {"context_bytes", cost.context_bytes},
          {"measured", cost.measured}};
}

Json cause_json(const Cause& cause) {
  const report::Finding& finding = *cause.example;
  const report::Frame* site = site_of(finding);
  return {{"kind", finding.kind},
          {"severity", name_of(finding.severity)},
          {"call", finding.culprit.call},
          {"site", site ? Json{{"function", site->function}, {"file", site->file}, {"line", site->line}} : Json()},
          {"message", finding.message},
          {"advice", finding.advice},
          {"fixed", finding.fixed},
          {"processes", cause.processes.size()},
          {"gpus", list_of(cause.costs, cost_json)}};
}

Json gpu_json(const std::pair<const GpuKey, Gpu>& entry) {
  const auto& [key, gpu] = entry;
  return {{"host", key.host},
          {"uuid", key.uuid},
          {"pci_id", gpu.device->pci_id},
          {"name", gpu.device->name},
          {"total_bytes", gpu.device->total_bytes},
          {"peak_reserved", gpu.peak_reserved},
          {"holders", pids_of(gpu.holders)},
          {"working_elsewhere", pids_of(gpu.bystanders)}};
}

Json ledger_json(const report::Ledger& ledger) {
  Json at_peak = Json::object();
  for (std::size_t group = 0; const Bytes bytes : report::sum_by_group(ledger, report::Moment::peak)) {
    at_peak[std::string(report::group_names[group++])] = bytes;
  }
  return {{"total_bytes", ledger.total_bytes},
          {"peak_total_bytes", ledger.peak_total_bytes},
          {"measured", ledger.measured},
          {"at_peak", at_peak}};
}

Json roles_json(const report::Holdings& moment) {
  Json roles = Json::object();
  for (std::size_t role = 0; const Bytes bytes : report::sum_by_role(moment)) {
    if (role++ > 0 && bytes > 0) roles[std::string(report::roles[role - 1].key)] = bytes;
  }
  return roles;
}

Json saving_json(const Saving& saving) {
  return {{"change", saving.change}, {"bytes", saving.bytes}, {"advice", saving.advice}};
}

Json device_json(const ReportFile& report, const report::Device& device) {
  const DeviceLedger one{&report, &device};
  return {{"ordinal", device.ordinal},
          {"uuid", device.uuid},
          {"ledger", ledger_json(device.ledger)},
          {"roles_at_peak", roles_json(device.peak)},
          {"savings", list_of(savings_of(one), saving_json)},
          {"batches_that_fit", or_null(batches_that_fit(one))},
          {"peak_requested", device.stats.requested_bytes.all.peak},
          {"peak_reserved", device.stats.reserved_bytes.all.peak},
          {"still_held", device.stats.requested_bytes.all.current},
          {"allocations", device.stats.allocation.all.allocated},
          {"out_of_memory", device.stats.num_ooms},
          {"verdict", device.health.verdict},
          {"advice", device.health.advice}};
}

Json process_json(const ReportFile& report) {
  return {{"path", report.path},
          {"host", report.process.host},
          {"pid", report.process.pid},
          {"rank", or_null(report.process.rank)},
          {"command", report.process.command},
          {"complete", report.complete},
          {"peak_resident", report.host_memory.peak_resident},
          {"pinned", report.host_memory.pinned},
          {"cgroup_limit", or_null(report.host_memory.cgroup_limit)},
          {"devices", list_of(report.devices, std::bind_front(device_json, std::cref(report)))}};
}

}  // namespace

int summary(const SummaryOptions& options) {
  const ReportFiles files = read_reports(options.paths);
  const Job job(files.reports);
  if (options.json) {
    write_output(to_text(Json{{"findings", list_of(job.causes, cause_json)},
                              {"suppressed", job.suppressed},
                              {"gpus", list_of(job.gpus, gpu_json)},
                              {"processes", list_of(job.reports, process_json)},
                              {"caveats", caveats(job)},
                              {"unusable", files.unusable}}));
  } else if (!files.reports.empty()) {
    write_output(job_text(job, options.all));
  }
  return files.exit_status();
}

}  // namespace corral::cli
