#include "shim/ledger/trace.hpp"

#include <fmt/compile.h>

#include "base/no_cancel.hpp"
#include "base/typed_text.hpp"
#include "host/files.hpp"
#include "host/startup.hpp"
#include "report/text.hpp"
#include "report/trace_format.hpp"

namespace corral {

Trace::Trace(std::string path, Bytes limit, const host::Identity& process, Log& log)
    : path_(std::move(path)),
      limit_(limit),
      process_(process),
      log_(log),
      wanted_(!path_.empty() || log.should_log(spdlog::level::trace)),
      stopped_(path_.empty()) {
  if (stopped_) return;
  add(fmt::format("{}{} {{\"pid\": {}, \"host\": \"{}\", \"run\": \"{}\"}}\n{}\n", report::trace_signature,
                  report::trace_version, process.pid, report::printable(process.host), report::printable(process.run),
                  report::trace_columns));
}

[[gnu::noinline]] void Trace::write(int device, ApiCall call, std::uint32_t thread, Extent block) {
  guarded([&] {
    log_.trace("thread {} on GPU {}: {} {:#x}, {} bytes", thread, device, name_of(call), block.start, block.size);
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    std::array<char, 128> line{};
    const char* end = fmt::format_to(line.data(), FMT_COMPILE("{},{},{},{},0x{:x},{}\n"), precise_now().count(), thread,
                                     device, name_of(call), block.start, block.size);
    add({line.data(), end});
  });
}

void Trace::note_phase(std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  const std::string comment = fmt::format("# phase {} {}", precise_now().count(), report::printable(name));
  if (comment.find_first_of(",;\"") == std::string::npos) return add(comment + '\n');
  // One cell, for a spreadsheet.
  add(fmt::format("\"{}\"\n", fmt::join(split(comment, '"'), "\"\"")));
}

void Trace::add(std::string_view line) {
  if ((size_ += line.size()) + report::trace_cut_short.size() < limit_) {
    buffer_ += line;
    if (buffer_.size() >= 64 * KiB) write_out();
    return;
  }
  buffer_.append(report::trace_cut_short).append("\n");
  write_out();
  if (!std::exchange(stopped_, true)) {
    log_.warn("the trace has reached CORRAL_TRACE_LIMIT, {}, and stops here.", report::format_bytes(limit_));
  }
}

void Trace::flush() {
  const std::lock_guard lock(mutex_);
  if (!stopped_ && !buffer_.empty()) write_out();
}

void Trace::write_out() {
  const NoCancel no_cancel;
  const int error =
      file_ ? file_->append(buffer_) : file_.emplace(path_, report::starts_trace, true, process_).replace(buffer_);
  buffer_.clear();
  if (const auto spared = file_->take_spared()) {
    log_.warn("{} is not a trace of corral's, so it is left as it is. The trace goes to {}.",
              report::printable(*spared), report::printable(file_->path()));
  }
  if (error == 0) return;
  stopped_ = true;
  log_.warn("cannot write the trace to {}: {}. It stops here.", report::printable(file_->path()),
            error == EEXIST ? "something else has been written there" : host::error_text(error));
}

}  // namespace corral
