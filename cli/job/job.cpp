#include "cli/job/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "report/facts.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

bool runs_work(const report::Device& device) {
  return std::any_of(device.contexts.begin(), device.contexts.end(), [](const report::Context& context) {
    return context.activity == name_of(report::Activity::work);
  });
}

bool holds_context(const report::Device& device) {
  return std::any_of(device.contexts.begin(), device.contexts.end(),
                     [](const report::Context& context) { return !context.destroyed; });
}

void add_once(Processes& processes, const ReportFile& report) {
  if (processes.empty() || processes.back() != &report) processes.push_back(&report);
}

void add_gpus(const ReportFile& report, std::map<GpuKey, Gpu>& gpus) {
  const bool works = std::any_of(report.devices.begin(), report.devices.end(), runs_work);
  for (const report::Device& device : report.devices) {
    Gpu& gpu = gpus.try_emplace(gpu_key(report, device.ordinal, device.uuid), Gpu{&device}).first->second;
    gpu.peak_reserved += device.stats.reserved_bytes.all.peak;
    gpu.peak_total += device.ledger.peak_total_bytes;
    if (!holds_context(device)) continue;
    add_once(gpu.holders, report);
    if (works && !runs_work(device)) add_once(gpu.bystanders, report);
  }
}

/// The same on every rank that has the same fault.
std::string cause_key(const report::Finding& finding) {
  std::string key =
      fmt::format("{} {} {} {}", finding.kind, name_of(finding.severity), finding.fixed, finding.culprit.call);
  for (const auto* frames : {&finding.stack, &finding.python_stack}) {
    for (const report::Frame& frame : *frames) key += ' ' + report::location_of(frame);
  }
  return site_of(finding) != nullptr ? key : key + ' ' + finding.culprit.thread_name;
}

void add_findings(const ReportFile& report, std::map<std::string, Cause>& causes) {
  std::set<std::pair<const Cause*, int>> counted_contexts;
  std::map<std::string, int> alike;
  for (const report::Finding& finding : report.findings) {
    if (finding.suppressed) continue;
    // Two findings of one process are never one cause, however alike.
    const std::string key = cause_key(finding);
    Cause& cause = causes.try_emplace(fmt::format("{} #{}", key, ++alike[key]), Cause{&finding}).first->second;
    add_once(cause.processes, report);
    StrayCost& cost = cause.costs[gpu_key(report, finding.device, finding.device_uuid)];
    add_once(cost.processes, report);
    if (finding.context && counted_contexts.emplace(&cause, finding.context->id).second) {
      cost.context_bytes += finding.context->bytes;
      cost.measured = cost.measured && finding.context->measured;
    }
  }
}

}  // namespace

GpuKey gpu_key(const report::Report& report, int ordinal, std::string uuid) {
  for (const report::Device& device : report.devices) {
    if (uuid.empty() && device.ordinal == ordinal) uuid = device.uuid;
  }
  return {report.process.host, uuid.empty() ? fmt::format("GPU {}", ordinal) : uuid};
}

Job::Job(std::span<const ReportFile> files) : reports(files) {
  std::map<std::string, Cause> by_key;
  for (const ReportFile& report : reports) {
    ++processes_by_host[report.process.host];
    add_gpus(report, gpus);
    add_findings(report, by_key);
    for (const report::Finding& finding : report.findings) suppressed += finding.suppressed ? 1 : 0;
  }
  for (auto& [key, cause] : by_key) causes.push_back(std::move(cause));
  const auto weight = [](const Cause& cause) {
    return std::tuple(cause.example->severity, cause.processes.size(), -cause.example->culprit.time);
  };
  std::stable_sort(causes.begin(), causes.end(),
                   [&](const Cause& one, const Cause& other) { return weight(one) > weight(other); });
}

std::size_t Job::count_from(report::Severity least) const {
  return std::count_if(causes.begin(), causes.end(),
                       [&](const Cause& cause) { return cause.example->severity >= least; });
}

std::set<std::string> Job::unseen_pools() const {
  std::set<std::string> unseen;
  for (const ReportFile& report : reports) {
    for (const report::Device& device : report.devices)
      unseen.insert(device.ledger.unseen.begin(), device.ledger.unseen.end());
  }
  return unseen;
}

bool Job::is_outdated() const {
  return std::any_of(reports.begin(), reports.end(), std::mem_fn(&ReportFile::outdated));
}

const report::Frame* site_of(const report::Finding& finding) {
  return report::best_frame(finding.stack, finding.python_stack);
}

const report::OutOfMemory* failure_of(const Cause& cause) {
  const report::Finding& finding = *cause.example;
  for (const report::Device& device : cause.processes.front()->devices) {
    if (finding.kind != report::kind::out_of_memory || device.ordinal != finding.device) continue;
    for (const report::OutOfMemory& event : device.out_of_memory) {
      if (event.recovered == false && event.tid == finding.culprit.tid) return &event;
    }
  }
  return nullptr;
}

report::StackId stack_id_of(const report::Report& report, const report::Finding& finding) {
  const auto are_same = [](const std::vector<report::Frame>& ones, const std::vector<report::Frame>& others) {
    return std::equal(ones.begin(), ones.end(), others.begin(), others.end(), [](const auto& one, const auto& other) {
      return std::tie(one.offset, one.line, one.function, one.file) ==
             std::tie(other.offset, other.line, other.function, other.file);
    });
  };
  const auto found = std::find_if(report.stacks.begin(), report.stacks.end(), [&](const report::Stack& stack) {
    return are_same(stack.frames, finding.stack) && are_same(stack.python_frames, finding.python_stack);
  });
  return found != report.stacks.end() ? found->id : 0;
}

const report::Stack* find_stack(const report::Report& report, report::StackId id) {
  const auto found = std::find_if(report.stacks.begin(), report.stacks.end(),
                                  [&](const report::Stack& stack) { return stack.id == id; });
  return found == report.stacks.end() ? nullptr : &*found;
}

}  // namespace corral::cli
