#include "shim/reporting/reporter.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "host/files.hpp"
#include "report/json_writer.hpp"
#include "report/text.hpp"
#include "shim/no_cancel.hpp"
#include "shim/process.hpp"
#include "shim/startup.hpp"

namespace corral {

bool Reporter::save(bool complete, std::size_t most_blocks) {
  if (process_.settings.report.empty() || process_.contexts.devices().empty()) return false;
  const NoCancel no_cancel;
  const std::lock_guard lock(file_mutex_);
  if (std::exchange(finished_, finished_ || complete)) return false;
  if (!file_) {
    const std::string& pattern = process_.settings.report;
    std::string path = process_.path_for(pattern);
    if (path.ends_with('/')) host::make_directories(path);
    struct stat status {};
    const bool is_directory = stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
    if (is_directory) path += fmt::format("/corral-{}-{}.json", process_.identity.host, process_.identity.pid);
    file_.emplace(path, !is_directory && pattern != settings::default_report, process_.identity);
  }
  return (complete || !file_->is_stream()) && write(assemble(complete, most_blocks));
}

bool Reporter::write(const report::Report& report) {
  const int error = file_->replace(report::to_json(report));
  const std::string path = report::printable(file_->path());
  if (error != 0 && !std::exchange(complained_, true)) {
    process_.log.warn(fmt::format("cannot write the report to {}: {}.", path, host::error_text(error)));
  }
  if (report.complete && error != 0 && process_.log.shows(LogLevel::warn)) {
    process_.log.answer("summary: " + report::summarise(report));
  } else if (report.complete) {
    process_.log.write(LogLevel::info, fmt::format("wrote {}: {}", path, report::summarise(report)));
  }
  return error == 0;
}

void Reporter::refresh() {
  watch_growth();
  const Time interval = process_.settings.report_interval;
  const Time time = precise_now();
  if (last_look_ && time - *last_look_ < (interval > Time{} ? interval : std::chrono::seconds(1)) * 9 / 10) return;
  last_look_ = time;
  process_.review.announce(false);

  const report::HostMemory memory = host_memory();
  if (memory.near_limit && !std::exchange(warned_of_limit_, true)) {
    process_.review.note_change();
    process_.log.warn(
        fmt::format("host memory is nearly used up: the cgroup holds {} of its limit of {}, and this process {}, with "
                    "{} pinned. At "
                    "the limit the kernel kills a process.",
                    report::format_bytes(*memory.cgroup_used), report::format_bytes(*memory.cgroup_limit),
                    report::format_bytes(memory.resident), report::format_bytes(memory.pinned)));
  }

  // Resident memory always moves a little. It counts as a change when it could matter to why the process was killed.
  const std::uint64_t state = process_.threads.calls() + process_.review.changes();
  const bool grew = memory.peak_resident > saved_resident_ + saved_resident_ / 20 + 32 * MiB;
  if (interval == Time{} || (state == saved_state_ && !grew)) return;
  constexpr std::size_t most_blocks = 1024;  // Writing them out is most of the cost.
  if (save(false, most_blocks)) {
    saved_state_ = state;
    saved_resident_ = memory.peak_resident;
  }
}

void Reporter::watch_growth() {
  for (const Device* device : process_.contexts.devices()) {
    std::unique_lock account_lock(device->account.lock);
    const Bytes requested = device->account.statistics.requested_bytes.all.current;
    account_lock.unlock();
    const std::uint64_t events = process_.holdings.total(device->ordinal, HoldingKind::event).count;

    const std::lock_guard lock(notes_mutex_);
    DeviceNotes& notes = notes_[device->ordinal];
    notes.blocks.sample(requested, precise_now(), process_.settings.grace);
    notes.events.sample(events, precise_now(), process_.settings.grace);
  }
}

void Reporter::finish() {
  if (process_.contexts.devices().empty()) return;
  process_.trace.flush();
  process_.review.announce(true);
  if (process_.settings.dump.exit) dump("at exit");
  save(true);
}

void Reporter::note_phase(std::string_view name) {
  constexpr std::size_t most = 1000;
  name = name.substr(0, 200);
  process_.trace.note_phase(name);
  process_.review.note_change();
  const std::lock_guard lock(notes_mutex_);
  if (phases_.size() == most) {
    phases_.erase(phases_.begin());
    ++phases_omitted_;
  }
  phases_.push_back({precise_now(), std::string(name)});
}

}  // namespace corral
