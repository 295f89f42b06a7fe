#include "shim/reporting/reporter.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/no_cancel.hpp"
#include "host/files.hpp"
#include "host/startup.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace corral {

bool Reporter::save(bool complete, std::size_t most_blocks) {
  if (with_.path.empty() || with_.ledger.devices().empty()) return false;
  const NoCancel no_cancel;
  const std::lock_guard lock(file_mutex_);
  if (std::exchange(finished_, finished_ || complete)) return false;
  if (!file_) {
    std::string path = with_.path;
    if (path.ends_with('/')) host::make_directories(path);
    struct stat status {};
    const bool is_directory = stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
    if (is_directory) path += fmt::format("/corral-{}-{}.json", with_.identity.host, with_.identity.pid);
    file_.emplace(path, !is_directory && with_.settings.report != settings::default_report, with_.identity);
  }
  return (complete || !file_->is_stream()) && write(assemble(complete, most_blocks));
}

bool Reporter::write(const report::Report& report) {
  const int error = file_->replace(report::to_json(report));
  const std::string path = report::printable(file_->path());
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

void Reporter::refresh() {
  watch_growth();
  const Time interval = with_.settings.report_interval;
  const Time time = precise_now();
  if (last_look_ && time - *last_look_ < (interval > Time{} ? interval : std::chrono::seconds(1)) * 9 / 10) return;
  last_look_ = time;
  with_.review.announce(false);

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
  constexpr std::size_t most_blocks = 1024;  // Writing them out is most of the cost.
  if (save(false, most_blocks)) {
    saved_state_ = state;
    saved_resident_ = memory.peak_resident;
  }
}

void Reporter::watch_growth() {
  for (Device* device : with_.ledger.devices()) {
    for (const KindRow& row : kinds) {
      if (!row.leaks) continue;
      const pool::Statistics statistics = device->statistics(row.kind);
      const pool::Stat& level =
          row.leaks == report::Resource::blocks ? statistics.requested_bytes : statistics.allocation;
      const std::lock_guard lock(notes_mutex_);
      notes_[device->ordinal].growth[index_of(row.kind)].sample(level.all.current, precise_now(), with_.settings.grace);
    }
  }
}

void Reporter::finish() {
  if (with_.ledger.devices().empty()) return;
  with_.trace.flush();
  with_.review.announce(true);
  if (with_.settings.dump.exit) dump("at exit");
  save(true);
}

void Reporter::note_phase(std::string_view name) {
  constexpr std::size_t most = 1000;
  name = name.substr(0, 200);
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
