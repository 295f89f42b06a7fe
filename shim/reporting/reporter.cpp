#include "shim/reporting/reporter.hpp"

#include "base/typed_text.hpp"
#include "report/survival.hpp"
#include "report/text.hpp"
#include "shim/reporting/chunk_maps.hpp"

namespace corral {

// A child that was forked too late has a finding, and no device.
bool Reporter::has_anything() const {
  if (!with_.ledger.devices().empty()) return true;
  const std::vector<report::Finding> findings = findings_.list(false);
  return std::any_of(findings.begin(), findings.end(),
                     [](const auto& finding) { return finding.kind == report::kind::fork_after_init; });
}

void Reporter::refresh() {
  const Time interval = with_.settings.report_interval;
  const Time time = precise_now();
  // Time alone counts as a little progress, so that a leak is found in a program that does nothing else.
  if (time - last_tick_ >= with_.settings.grace / 2) {
    last_tick_ = time;
    for (Device* device : with_.ledger.devices()) device->course.progress.advance();
  }
  if (last_look_ && time - *last_look_ < (interval > Time{} ? interval : std::chrono::seconds(1)) * 9 / 10) return;
  last_look_ = time;
  findings_.announce(false);
  look_at_devices(false);

  const report::HostMemory memory = host_memory();
  if (memory.near_limit && !std::exchange(warned_of_limit_, true)) {
    file_.note_change();
    with_.log.warn(
        "host memory is nearly used up: the cgroup holds {} of its limit of {}, and this process {}, with "
        "{} pinned. At the limit the kernel kills a process.",
        report::format_bytes(*memory.cgroup_used), report::format_bytes(*memory.cgroup_limit),
        report::format_bytes(memory.resident), report::format_bytes(memory.pinned));
  }

  // Resident memory always moves a little. It counts as a change when it could matter to why the process was killed.
  const std::uint64_t state = with_.threads.calls() + file_.changes();
  const bool grew = memory.peak_resident > saved_resident_ + saved_resident_ / 20 + 32 * MiB;
  if (interval == Time{} || (state == saved_state_ && !grew)) return;
  if (file_.save(false, ReportFile::few_blocks)) {
    saved_state_ = state;
    saved_resident_ = memory.peak_resident;
  }
}

void Reporter::look_at_devices(bool final) {
  // These findings come and go with no call being made.
  const std::vector<Waits::Call> waits = with_.contexts.waits.now();
  const auto is_long = [](const Waits::Call& call) { return precise_now() - call.since >= std::chrono::seconds(2); };
  const std::size_t failures = failures_.findings().size() + std::count_if(waits.begin(), waits.end(), is_long);
  for (Device* device : with_.ledger.devices()) {
    const report::Ledger ledger = device->meter.read(!final && !with_.contexts.exiting);
    std::vector<report::Finding> leaks = leaks_.leaks(leaks_.suspects(*device, ledger, final)).findings;
    std::unique_lock lock(mutex_);
    const std::pair state(ledger.total_bytes + report::sum_by_group(ledger, report::Moment::end).front(),
                          leaks.size() + failures);
    if (std::exchange(seen_[device->ordinal], state) != state) file_.note_change();
    std::erase_if(leaks, [&](const report::Finding& leak) {
      return leak.severity == report::Severity::note ||
             !printed_leaks_.emplace(leak.device, leak.trend ? leak.trend->resource : leak.kind, leak.culprit.stack)
                  .second;
    });
    lock.unlock();
    for (report::Finding& leak : leaks) {
      findings_.complete(leak);
      if (!leak.suppressed) with_.log.warn(report::describe(leak));
    }
  }
}

std::optional<report::Finding> Reporter::judge_spill(Device& device, report::Device& copy) const {
  copy.spill = with_.spill.pages.account_of(device);
  if (!copy.spill) return std::nullopt;
  copy.spill->needed_bytes = report::needed_at(copy.peak);
  return report::spill_finding(copy, *copy.spill, with_.spill.first_on(device), with_.spill.is_on);
}

Time Reporter::keep_history() {
  Time due = Time::max();
  for (Device* device : with_.ledger.devices()) due = std::min(due, device->meter.keep_history());
  return due;
}

void Reporter::finish(int exit_status) {
  if (!has_anything() || finished_.exchange(true)) return;
  with_.trace.flush();
  findings_.announce(true);
  look_at_devices(true);
  for (Device* device : with_.ledger.devices()) {
    if (!with_.spill.pages.account_of(*device)) continue;
    report::Device copy{.ordinal = device->ordinal,
                        .total_bytes = device->total_bytes,
                        .peak = device->meter.holdings(report::Moment::peak)};
    if (const auto spilled = judge_spill(*device, copy)) with_.log.warn("{} {}", spilled->message, spilled->advice);
  }
  failures_.finish(exit_status == 0);
  if (with_.settings.dump.exit) dump_chunks(with_, "at exit");
  file_.save(true);
}

void Reporter::note_phase(std::string_view name) {
  constexpr std::size_t most = 1000;
  name = first_bytes(name, 200);
  with_.trace.note_phase(name);
  file_.note_change();
  Bytes peak = 0;
  for (Device* device : with_.ledger.devices()) peak = std::max(peak, device->meter.begin_phase());
  const std::lock_guard lock(mutex_);
  if (!phases_.empty()) phases_.back().peak_bytes = peak;
  if (phases_.size() == most) {
    phases_.pop_front();
    ++phases_omitted_;
  }
  phases_.push_back({precise_now(), std::string(name)});
}

}  // namespace corral
