#include "shim/findings/report_file.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "report/json.hpp"
#include "report/text.hpp"

namespace corral {

bool ReportFile::save(bool complete, std::size_t most_blocks) {
  if (!source_.has_anything()) return false;
  const NoCancel no_cancel;
  if (path_.empty()) {
    if (complete && with_.log.should_log(spdlog::level::info))
      with_.log.info("summary: {}", report::summarise(source_.assemble(true, 0)));
    return false;
  }
  const std::lock_guard lock(mutex_);
  if (std::exchange(finished_, finished_ || complete)) return false;
  if (!file_) {
    std::string path = path_;
    if (path.ends_with('/')) host::make_directories(path);
    struct stat status {};
    const bool is_directory = stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
    if (is_directory) path += fmt::format("/corral-{}-{}.json", with_.identity.host, with_.identity.pid);
    file_.emplace(path, report::starts_report, !is_directory && with_.settings.report != settings::default_report,
                  with_.identity);
  }
  return (complete || !file_->is_stream()) && write(source_.assemble(complete, most_blocks));
}

bool ReportFile::write(const report::Report& report) {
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
void ReportFile::note_saved(bool saved) {
  if (std::exchange(is_behind_, !saved) == !saved) return;
  const std::string sign = fmt::format("{}{}", settings::sign_of_unsaved, with_.identity.pid);
  if (saved) return signs_.withdraw(sign);
  signs_.leave(sign);
  if (std::optional<std::string> head = file_->own_head()) {
    report::mark_outdated(*head);
    host::overwrite_start(file_->path(), *head);
  }
}

}  // namespace corral
