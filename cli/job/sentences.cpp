#include "cli/job/sentences.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/text.hpp"

namespace corral::cli {
namespace {

using report::counted;
using report::format_bytes;

Processes processes_where(const Job& job, auto test) {
  Processes found;
  for (const ReportFile& report : job.reports) {
    if (test(report)) found.push_back(&report);
  }
  return found;
}

/// "8 ranks" where a launcher numbered them all, else "8 processes".
std::string members(const Job& job, std::size_t count) {
  // Those without a rank are sorted first.
  if (job.reports.front().process.rank) return counted(count, "rank");
  return fmt::format("{} process{}", count, count == 1 ? "" : "es");
}

std::string rank_ranges(const Processes& processes) {
  std::vector<std::pair<int, int>> ranges;
  for (const ReportFile* report : processes) {
    const int rank = *report->process.rank;
    if (ranges.empty() || std::int64_t{rank} - ranges.back().second > 1) ranges.emplace_back(rank, rank);
    ranges.back().second = rank;
  }
  constexpr std::size_t most = 8;
  std::vector<std::string> pieces;
  for (const auto& [first, last] : std::span(ranges).first(std::min(most, ranges.size()))) {
    pieces.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return fmt::format("{}{}", fmt::join(pieces, ", "), ranges.size() > most ? ", ..." : "");
}

bool has_strays_off(const report::Report& report) {
  return std::count(report.config.begin(), report.config.end(), report::Config::value_type("CORRAL_STRAY", "off")) > 0;
}

bool has_own_pool(const report::Device& device) {
  return std::any_of(device.ledger.entries.begin(), device.ledger.entries.end(), [](const report::LedgerEntry& entry) {
    return entry.peak_bytes > 0 && (entry.kind == row_of(report::EntryKind::framework_cache).key ||
                                    entry.kind == row_of(report::EntryKind::block_cache).key);
  });
}

}  // namespace

std::string process_label(const report::Process& process) {
  return process.rank ? fmt::format("rank {}", *process.rank) : fmt::format("{}:{}", process.host, process.pid);
}

std::string process_list(const Processes& processes) {
  if (processes.size() > 1 && processes.front()->process.rank) return "ranks " + rank_ranges(processes);
  constexpr std::size_t most = 3;
  std::vector<std::string> labels;
  for (const ReportFile* report : std::span(processes).first(std::min(most, processes.size()))) {
    labels.push_back(process_label(report->process));
  }
  const std::size_t rest = processes.size() - labels.size();
  return fmt::format("{}{}", fmt::join(labels, ", "), rest > 0 ? fmt::format(" and {} more", rest) : "");
}

std::string gpu_label(const GpuKey& key) {
  return fmt::format("{} on {}", key.uuid.substr(0, key.uuid.find('-', 12)), key.host);
}

std::string site_label(const report::Frame* frame) {
  if (frame == nullptr) return "";
  constexpr std::size_t widest = 72;
  const std::string& function = frame->function;
  if (function.empty() || report::location_of(*frame).empty()) return function + report::location_of(*frame);
  const std::size_t cut = std::min(function.find_first_of("<( ,:", widest), function.size());
  return fmt::format("{}{}, {}", function.substr(0, cut), cut < function.size() ? "..." : "",
                     report::location_of(*frame));
}

std::string message_with_place(const report::Finding& finding) {
  const std::string place = report::place_of({0, finding.stack, finding.python_stack});
  return finding.message.find(place) != std::string::npos ? finding.message : finding.message + " At " + place;
}

std::string headline(const Job& job) {
  const report::Process& first = job.reports.front().process;
  Time longest{};
  for (const ReportFile& report : job.reports) longest = std::max(longest, report.process.elapsed);
  const std::size_t hosts = job.processes_by_host.size();
  return fmt::format("{}: {} on {}, {}", first.command,
                     job.reports.size() == 1 ? fmt::format("pid {}", first.pid) : members(job, job.reports.size()),
                     hosts == 1 ? first.host : counted(hosts, "host"), report::format_time(longest));
}

std::string tally(const Job& job) {
  std::map<report::Severity, std::size_t, std::greater<>> counts;
  for (const Cause& cause : job.causes) ++counts[cause.example->severity];
  std::vector<std::string> pieces;
  pieces.reserve(counts.size());
  for (const auto& [severity, count] : counts) pieces.push_back(counted(count, name_of(severity)));
  return fmt::format("{}{}{}",
                     !pieces.empty()     ? ""
                     : job.is_outdated() ? "No verdict"
                                         : "No findings",
                     fmt::join(pieces, ", "),
                     job.suppressed > 0 ? fmt::format(" ({} suppressed)", job.suppressed) : "");
}

std::vector<std::string> spread_of(const Cause& cause, const Job& job) {
  std::vector<std::string> sentences;
  if (job.reports.size() == 1) return sentences;
  const report::Frame* site = site_of(*cause.example);
  const bool is_stray = cause.example->context && cause.example->severity > report::Severity::note;
  if (!is_stray) {
    return {fmt::format("In {} of {} ({}).", cause.processes.size(), members(job, job.reports.size()),
                        process_list(cause.processes))};
  }
  for (const auto& [gpu, cost] : cause.costs) {
    const bool one = cost.processes.size() == 1;
    sentences.push_back(
        fmt::format("{} of {} {} a stray context on {}, {}{}{} ({}).", cost.processes.size(),
                    members(job, job.processes_by_host.at(gpu.host)), one ? "holds" : "hold", gpu_label(gpu),
                    cost.measured ? "" : "an estimated ", format_bytes(cost.context_bytes),
                    site != nullptr ? (one ? ", from " : ", all from ") + report::location_of(*site) : "",
                    process_list(cost.processes)));
  }
  return sentences;
}

std::vector<std::string> bystander_sentences(const Job& job) {
  std::vector<std::string> sentences;
  for (const auto& [key, gpu] : job.gpus) {
    if (gpu.bystanders.empty() || job.reports.size() == 1) continue;
    sentences.push_back(fmt::format("{} is held by {} that {} elsewhere ({}){}.", gpu_label(key),
                                    members(job, gpu.bystanders.size()), gpu.bystanders.size() == 1 ? "works" : "work",
                                    process_list(gpu.bystanders),
                                    gpu.bystanders.size() == gpu.holders.size() ? ", and none works there" : ""));
  }
  return sentences;
}

bool uses_cuda_malloc(const report::Device& device) {
  Bytes own = 0;
  for (const report::LedgerEntry& entry : device.ledger.entries)
    own += entry.kind == row_of(report::EntryKind::malloc).key ? entry.peak_bytes : 0;
  return device.stats.requested_bytes.all.peak > 0 &&
         (!has_own_pool(device) || own > device.ledger.peak_total_bytes / 10);
}

// A framework's libraries take a few workspaces, and its transfers a little pinned memory.
bool is_worth_a_remark(const report::Device& device) {
  constexpr std::uint64_t few = 8;
  const report::PoolHealth& health = device.health;
  const auto matters = [&](const report::Reuse& reuse) {
    return !has_own_pool(device) || reuse.saved_time >= std::chrono::seconds(1);
  };
  const bool uses_pool = (uses_cuda_malloc(device) && device.stats.allocation.all.allocated >= few) ||
                         std::any_of(health.other_kinds.begin(), health.other_kinds.end(), matters);
  return !health.summary.empty() &&
         (uses_pool || device.guard || !health.advice.empty() || health.verdict == "healthy");
}

std::vector<std::string> health_sentences(const Job& job) {
  std::vector<std::string> sentences;
  std::map<std::string, std::vector<std::pair<const ReportFile*, const report::Device*>>> by_verdict;
  for (const ReportFile& report : job.reports) {
    for (const report::Device& device : report.devices) {
      if (!is_worth_a_remark(device)) continue;
      const std::string alone = job.reports.size() == 1 ? std::to_string(device.ordinal) : "";
      by_verdict[alone + device.health.verdict + (device.health.advice.empty() ? "" : " with advice")].emplace_back(
          &report, &device);
    }
  }
  for (const auto& [verdict, pools] : by_verdict) {
    const auto& [report, device] = pools.front();
    sentences.push_back(
        fmt::format("{}GPU {}{}: {}{}{}", job.reports.size() == 1 ? "" : process_label(report->process) + ", ",
                    device->ordinal, pools.size() > 1 ? fmt::format(", and {} more like it", pools.size() - 1) : "",
                    device->health.summary, device->health.advice.empty() ? "" : " ", device->health.advice));
  }
  return sentences;
}

std::vector<std::string> standing_caveats(const Job& job) {
  std::vector<std::string> sentences;
  const auto add = [&](auto test, std::string_view what) {
    const Processes found = processes_where(job, test);
    if (!found.empty()) sentences.push_back(fmt::format("{}: {}", process_list(found), what));
  };
  add([](const auto& report) { return report.outdated; },
      "could not save a later report, so whatever happened after this one is missing.");
  add(has_strays_off, "ran with CORRAL_STRAY=off, so strays were not looked for.");
  add([](const auto& report) { return report.omitted.findings > 0; }, "had more findings than a report can hold.");
  add([](const auto& report) { return report.host_memory.near_limit; },
      "near the cgroup's limit on host memory, where the kernel's OOM killer strikes.");
  add([](const auto& report) { return report.host_memory.cgroup_oom_kills > 0U && !report.complete; },
      "in a cgroup where the kernel's OOM killer has struck.");

  for (const std::string& framework : job.unseen_pools()) {
    sentences.push_back(fmt::format(
        "corral does not see inside {}'s own pool, so a leak or a failure in there may have no finding.", framework));
  }

  std::set<std::string> runs;
  for (const ReportFile& report : job.reports) runs.insert(report.process.run);
  if (runs.size() > job.processes_by_host.size()) {
    sentences.push_back(fmt::format("These reports come from {} separate runs, and are added up as one.", runs.size()));
  }
  return sentences;
}

std::vector<std::string> caveats(const Job& job) {
  std::vector<std::string> sentences = standing_caveats(job);
  if (const Processes open =
          processes_where(job, [](const auto& report) { return !report.complete && !report.outdated; });
      !open.empty()) {
    sentences.insert(sentences.begin(), process_list(open) +
                                            ": crashed, killed, or still running. This is the last report saved, "
                                            "and its findings are provisional.");
  }
  const auto is_simulated = [](const auto& gpu) {
    return gpu.second.device->name.find("simulated") != std::string::npos;
  };
  if (std::any_of(job.gpus.begin(), job.gpus.end(), is_simulated))
    sentences.emplace_back("Recorded on simulated GPUs: no figure here was measured on a real one.");
  return sentences;
}

}  // namespace corral::cli
