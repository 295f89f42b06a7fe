// Putting the report together from the live records, within its limits of size.
#include <algorithm>
#include <set>

#include "host/memory.hpp"
#include "settings/table.hpp"
#include "shim/process.hpp"
#include "shim/reporting/survey.hpp"
#include "shim/startup.hpp"

namespace corral {
namespace {

constexpr std::size_t most_holders = 32;
constexpr std::size_t most_findings = 100;
constexpr std::size_t most_stacks = 200;

/// Holders' stacks come first, since blocks' are the first to be left out.
void add_stacks(Process& process, report::Report& report) {
  std::set<report::StackId> seen{0};
  const auto add = [&](report::StackId id) {
    if (!seen.insert(id).second) return;
    if (report.stacks.size() == most_stacks) {
      ++report.omitted.stacks;
      return;
    }
    StackTable::Readable stack = process.stacks.readable(id);
    report.stacks.push_back({id, std::move(stack.frames), std::move(stack.python_frames)});
  };
  const auto add_holders = [&](const std::vector<report::Holder>& holders) {
    for (const report::Holder& holder : holders) add(holder.stack);
  };
  for (const report::Device& device : report.devices) {
    for (const report::OutOfMemory& event : device.out_of_memory) add_holders(event.holders);
    add_holders(device.peak_holders);
    add_holders(device.holders);
  }
  for (const report::Device& device : report.devices) {
    for (const pool::ChunkView& chunk : device.chunks) {
      for (const pool::BlockView& block : chunk.blocks) add(block.tag.stack);
    }
  }
}

}  // namespace

report::Report Reporter::assemble(bool complete, std::size_t room_for_blocks) {
  report::Report report{.complete = complete,
                        .corral_version = CORRAL_VERSION,
                        .process = process_.identity,
                        .config = settings::show(process_.settings),
                        .findings = process_.review.findings(complete),
                        .threads = process_.threads.list(),
                        .host_memory = host_memory(),
                        .stacks_sampled = process_.settings.stacks != settings::StackMode::all};
  report.process.elapsed = precise_now();

  for (Device* device : process_.contexts.devices()) {
    report::Device copy = survey(process_, *device, room_for_blocks, report.omitted);
    report.omitted.holders += keep_largest(copy.holders, most_holders, report.threads);
    report.omitted.holders += keep_largest(copy.peak_holders, most_holders, report.threads);
    add_leaks(report, copy);
    const std::lock_guard lock(notes_mutex_);
    copy.out_of_memory = notes_[copy.ordinal].out_of_memory;
    report.devices.push_back(std::move(copy));
  }

  std::vector<report::Finding>& findings = report.findings;
  std::stable_sort(findings.begin(), findings.end(),
                   [](const auto& one, const auto& other) { return one.severity > other.severity; });
  report.omitted.findings = findings.size() - std::min(findings.size(), most_findings);
  findings.resize(findings.size() - report.omitted.findings);
  for (report::Finding& finding : findings) process_.review.complete(finding);
  add_stacks(process_, report);

  const std::lock_guard lock(notes_mutex_);
  report.phases = phases_;
  report.omitted.phases = phases_omitted_;
  return report;
}

void Reporter::add_leaks(report::Report& report, const report::Device& device) {
  std::unique_lock lock(notes_mutex_);
  const bool blocks_grow = notes_[device.ordinal].blocks.growing();
  const bool events_grow = notes_[device.ordinal].events.growing();
  lock.unlock();

  const auto add = [&](bool grows, report::Held held, const std::vector<report::Holder>& holders) {
    const char* kind = grows ? report::kind::steady_growth : report::kind::live_at_exit;
    for (report::Finding& finding : report::find_leaks(kind, device.ordinal, held, holders)) {
      report.findings.push_back(std::move(finding));
    }
  };
  if (blocks_grow || report.complete) add(blocks_grow, report::Held::blocks, device.holders);
  if (events_grow || report.complete) {
    std::vector<report::Holder> holders = process_.holdings.event_holders(device.ordinal);
    keep_largest(holders, most_holders, report.threads);
    add(events_grow, report::Held::events, holders);
  }
}

report::HostMemory Reporter::host_memory() {
  report::HostMemory memory = host::read_memory();
  for (const Device* device : process_.contexts.devices()) {
    memory.pinned += process_.holdings.total(device->ordinal, HoldingKind::pinned).bytes;
    const std::lock_guard lock(device->pinned_account.lock);
    memory.pinned += device->pinned_account.statistics.reserved_bytes.all.current;
  }
  return memory;
}

}  // namespace corral
