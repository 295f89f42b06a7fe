// Putting the report together from the live records, within its limits of size.
#include <algorithm>
#include <set>

#include "host/memory.hpp"
#include "host/startup.hpp"
#include "settings/table.hpp"
#include "shim/reporting/blocks.hpp"
#include "shim/reporting/reporter.hpp"

namespace corral {
namespace {

constexpr std::size_t most_holders = 32;
constexpr std::size_t most_findings = 1000;
constexpr std::size_t most_stacks = 400;

/// Sites' and holders' stacks come first, since blocks' are the first to be left out.
void add_stacks(StackTable& stacks, report::Report& report) {
  std::set<report::StackId> seen{0};
  const auto add = [&](report::StackId id) {
    if (!seen.insert(id).second) return;
    if (report.stacks.size() == most_stacks) {
      ++report.omitted.stacks;
      return;
    }
    report.stacks.push_back(stacks.readable(id));
  };
  const auto add_holders = [&](const auto& holders) {
    for (const auto& holder : holders) add(holder.stack);
  };
  for (const report::Device& device : report.devices) {
    for (const report::OutOfMemory& event : device.out_of_memory) {
      add_holders(event.sites);
      add_holders(event.holders);
    }
    add_holders(device.sites);
  }
  for (const report::Device& device : report.devices) {
    std::vector moments{&device.peak, &device.end};
    if (!device.out_of_memory.empty()) moments.push_back(&device.out_of_memory.back().moment);
    for (const report::Holdings* moment : moments) {
      add_holders(moment->holders);
      add_holders(moment->largest_blocks);
    }
    add_holders(device.history.sites);
  }
  for (const report::Device& device : report.devices) {
    add_holders(device.peak_holders);
    add_holders(device.holders);
  }
  for (const report::Device& device : report.devices) {
    for (const auto* chunks : {&device.segments, &device.chunks}) {
      for (const pool::ChunkView& chunk : *chunks) {
        for (const pool::BlockView& block : chunk.blocks) add(block.tag.stack);
      }
    }
  }
}

void add_moments(const Records& with, Device& device, report::Device& copy, std::size_t& room_for_blocks,
                 report::Omitted& omitted) {
  copy.history = device.meter.history();
  copy.peak = device.meter.holdings(report::Moment::peak);
  copy.end = device.meter.holdings(report::Moment::end);
  const Blocks blocks(with, device);
  if (!device.meter.has_former_peak()) copy.peak.largest_blocks = blocks.largest(report::Moment::peak);
  copy.end.largest_blocks = blocks.largest(report::Moment::end);
  for (std::size_t index = 0; index < library_count(); ++index) {
    if (!device.attribution.hears_from(Library(index))) continue;
    if (row_of(Library(index)).has_tensors) copy.end.releasable = blocks.releasable_by(Library(index));
    for (const pool::ChunkView& segment : blocks.segments(Library(index)))
      list_chunk(segment, copy.segments, room_for_blocks, omitted);
  }
  const std::lock_guard lock(device.account(Kind::inner).lock);
  copy.highs = device.meter.roles.highs();
}

}  // namespace

report::Report Reporter::assemble(bool complete, std::size_t room_for_blocks) {
  report::Report report{.complete = complete,
                        .corral_version = CORRAL_VERSION,
                        .process = with_.identity,
                        .config = settings::show(with_.settings),
                        .findings = findings_.list(complete),
                        .threads = with_.threads.list(),
                        .host_memory = host_memory(),
                        .stacks_sampled = !with_.stacks.enabled || with_.stacks.has_overflowed()};
  report.process.elapsed = precise_now();

  for (report::Finding& failure : failures_.findings()) report.findings.push_back(std::move(failure));

  if (complete) with_.ledger.end_all_passes();
  Bytes phase_peak = 0;
  for (Device* device : with_.ledger.devices()) {
    report::Device copy = survey(with_, *device, room_for_blocks, report.omitted);
    report.omitted.holders += SiteSurvey::keep_largest(copy.holders, most_holders, report.threads);
    report.omitted.holders += SiteSurvey::keep_largest(copy.peak_holders, most_holders, report.threads);
    copy.ledger = device->meter.read(!complete && !with_.contexts.exiting);
    add_moments(with_, *device, copy, room_for_blocks, report.omitted);
    if (auto spilled = judge_spill(*device, copy)) report.findings.push_back(std::move(*spilled));
    phase_peak = std::max(phase_peak, device->meter.phase_peak());
    copy.sites = sites_.largest(SiteSurvey::all(*device));
    for (report::Finding& leak : leaks_.leaks(leaks_.suspects(*device, copy.ledger, complete), complete).findings)
      report.findings.push_back(std::move(leak));
    copy.out_of_memory = failures_.records_of(*device);
    report.devices.push_back(std::move(copy));
  }

  std::vector<report::Finding>& findings = report.findings;
  std::stable_sort(findings.begin(), findings.end(),
                   [](const auto& one, const auto& other) { return one.severity > other.severity; });
  report.omitted.findings = findings.size() - std::min(findings.size(), most_findings);
  findings.resize(findings.size() - report.omitted.findings);
  for (report::Finding& finding : findings) findings_.complete(finding);
  add_stacks(with_.stacks, report);

  const std::lock_guard lock(mutex_);
  report.phases.assign(phases_.begin(), phases_.end());
  if (!phases_.empty()) report.phases.back().peak_bytes = phase_peak;
  report.omitted.phases = phases_omitted_;
  return report;
}

report::HostMemory Reporter::host_memory() {
  report::HostMemory memory = host::read_memory();
  for (Device* device : with_.ledger.devices()) {
    memory.pinned += device->statistics(Kind::pinned).reserved_bytes.all.current + device->meter.spilled;
    for (const Kind kind : {Kind::pinned_in_order, Kind::host_physical})
      memory.pinned += device->statistics(kind).requested_bytes.all.current;
  }
  return memory;
}

}  // namespace corral
