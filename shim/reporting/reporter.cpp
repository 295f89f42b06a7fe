#include "shim/reporting/reporter.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/no_cancel.hpp"
#include "base/typed_text.hpp"
#include "host/files.hpp"
#include "host/startup.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace corral {

// A child that was forked too late has a finding, and no device.
bool Reporter::has_anything() const {
  if (!with_.ledger.devices().empty()) return true;
  const std::vector<report::Finding> findings = with_.review.findings(false);
  return std::any_of(findings.begin(), findings.end(),
                     [](const auto& finding) { return finding.kind == report::kind::fork_after_init; });
}

bool Reporter::save(bool complete, std::size_t most_blocks) {
  if (!has_anything()) return false;
  const NoCancel no_cancel;
  if (with_.path.empty()) {
    if (complete && with_.log.should_log(spdlog::level::info))
      with_.log.info("summary: {}", report::summarise(assemble(true, 0)));
    return false;
  }
  const std::lock_guard lock(file_mutex_);
  if (std::exchange(finished_, finished_ || complete)) return false;
  if (!file_) {
    std::string path = with_.path;
    if (path.ends_with('/')) host::make_directories(path);
    struct stat status {};
    const bool is_directory = stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
    if (is_directory) path += fmt::format("/corral-{}-{}.json", with_.identity.host, with_.identity.pid);
    file_.emplace(path, report::starts_report, !is_directory && with_.settings.report != settings::default_report,
                  with_.identity);
  }
  return (complete || !file_->is_stream()) && write(assemble(complete, most_blocks));
}

bool Reporter::write(const report::Report& report) {
  const int error = file_->replace(report::to_json(report));
  const std::string path = report::printable(file_->path());
  if (const auto spared = file_->take_spared()) {
    with_.log.warn("{} is not a report of corral's, so it is left as it is. The report goes to {}.",
                   report::printable(*spared), path);
  }
  note_saved(error == 0);
  if (error != 0 && !std::exchange(complained_, true)) {
    with_.log.warn("cannot write the report to {}: {}.", path, host::error_text(error));
  }
  if (report.complete && error != 0 && with_.log.should_log(spdlog::level::warn)) {
    with_.log.critical("summary: {}", report::summarise(report));
  } else if (report.complete) {
    with_.log.info("wrote {}: {}", path, report::summarise(report));
  }
  return error == 0;
}

// An earlier report must not pass for the latest. Neither way of saying so needs any space on the disk.
void Reporter::note_saved(bool saved) {
  if (std::exchange(is_behind_, !saved) == !saved) return;
  const std::string sign = fmt::format("{}{}", settings::sign_of_unsaved, with_.identity.pid);
  if (saved) return with_.signs.withdraw(sign);
  with_.signs.leave(sign);
  if (std::optional<std::string> head = file_->own_head()) {
    report::mark_outdated(*head);
    host::overwrite_start(file_->path(), *head);
  }
}

void Reporter::refresh() {
  const Time interval = with_.settings.report_interval;
  const Time time = precise_now();
  // Time alone counts as a little progress, so that a leak is found in a program that does nothing else.
  if (time - last_tick_ >= with_.settings.grace / 2) {
    last_tick_ = time;
    for (Device* device : with_.ledger.devices()) device->progress.advance();
  }
  if (last_look_ && time - *last_look_ < (interval > Time{} ? interval : std::chrono::seconds(1)) * 9 / 10) return;
  last_look_ = time;
  with_.review.announce(false);
  look_at_devices(false);

  const report::HostMemory memory = host_memory();
  if (memory.near_limit && !std::exchange(warned_of_limit_, true)) {
    with_.review.note_change();
    with_.log.warn(
        "host memory is nearly used up: the cgroup holds {} of its limit of {}, and this process {}, with "
        "{} pinned. At the limit the kernel kills a process.",
        report::format_bytes(*memory.cgroup_used), report::format_bytes(*memory.cgroup_limit),
        report::format_bytes(memory.resident), report::format_bytes(memory.pinned));
  }

  // Resident memory always moves a little. It counts as a change when it could matter to why the process was killed.
  const std::uint64_t state = with_.threads.calls() + with_.review.changes();
  const bool grew = memory.peak_resident > saved_resident_ + saved_resident_ / 20 + 32 * MiB;
  if (interval == Time{} || (state == saved_state_ && !grew)) return;
  if (save(false, most_periodic_blocks)) {
    saved_state_ = state;
    saved_resident_ = memory.peak_resident;
  }
}

void Reporter::look_at_devices(bool final) {
  // These findings come and go with no call being made.
  const std::vector<Waits::Call> waits = with_.contexts.waits.now();
  const auto is_long = [](const Waits::Call& call) { return precise_now() - call.since >= std::chrono::seconds(2); };
  const std::size_t failures = unrecovered().size() + std::count_if(waits.begin(), waits.end(), is_long);
  for (Device* device : with_.ledger.devices()) {
    const report::Ledger ledger = device->meter.read(!final && !with_.contexts.exiting);
    std::vector<report::Finding> leaks = sites_.leaks(*device, ledger, final).findings;
    std::unique_lock lock(notes_mutex_);
    const std::pair state(ledger.total_bytes + report::sum_by_group(ledger, report::Moment::end).front(),
                          leaks.size() + failures);
    if (std::exchange(seen_[device->ordinal], state) != state) with_.review.note_change();
    std::erase_if(leaks, [&](const report::Finding& leak) {
      return leak.severity == report::Severity::note ||
             !printed_leaks_.emplace(leak.device, leak.culprit.call, leak.culprit.stack).second;
    });
    lock.unlock();
    for (report::Finding& leak : leaks) {
      with_.review.complete(leak);
      if (!leak.suppressed) with_.log.warn(report::describe(leak));
    }
  }
}

void Reporter::finish(int exit_status) {
  if (!has_anything()) return;
  std::unique_lock lock(notes_mutex_);
  succeeded_ = exit_status == 0;
  lock.unlock();
  with_.trace.flush();
  with_.review.announce(true);
  look_at_devices(true);
  for (const Failure& failure : unrecovered()) {
    if (!failure.printed) print(failure.event, spdlog::level::err);
  }
  if (with_.settings.dump.exit) dump("at exit");
  save(true);
}

void Reporter::note_phase(std::string_view name) {
  constexpr std::size_t most = 1000;
  name = first_bytes(name, 200);
  with_.trace.note_phase(name);
  with_.review.note_change();
  const std::lock_guard lock(notes_mutex_);
  if (phases_.size() == most) {
    phases_.erase(phases_.begin());
    ++phases_omitted_;
  }
  phases_.push_back({precise_now(), std::string(name)});
}

}  // namespace corral
