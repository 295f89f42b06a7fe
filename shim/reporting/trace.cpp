#include "shim/reporting/trace.hpp"

#include <fmt/compile.h>

#include "host/files.hpp"
#include "report/text.hpp"
#include "report/trace_format.hpp"
#include "shim/no_cancel.hpp"
#include "shim/process.hpp"
#include "shim/startup.hpp"

namespace corral {

Trace::Trace(Process& process)
    : process_(process),
      wanted_(!process.settings.trace.empty() || process.log.shows(LogLevel::trace)),
      stopped_(process.settings.trace.empty()) {
  if (stopped_) return;
  const report::Process& identity = process.identity;
  add(fmt::format("{}{} {{\"pid\": {}, \"host\": \"{}\", \"run\": \"{}\"}}\n{}\n", report::trace_signature,
                  report::trace_version, identity.pid, report::printable(identity.host),
                  report::printable(identity.run), report::trace_columns));
}

void Trace::write_call(int tid, int device, ApiCall call, std::uint64_t address, Bytes size) {
  const std::string_view name = api_call_names[static_cast<std::size_t>(call)];
  if (process_.log.shows(LogLevel::trace)) {
    process_.log.write(LogLevel::trace,
                       fmt::format("thread {} on GPU {}: {} {:#x}, {} bytes", tid, device, name, address, size));
  }
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  std::array<char, 128> line{};
  const char* end = fmt::format_to(line.data(), FMT_COMPILE("{},{},{},{},0x{:x},{}\n"), precise_now().count(), tid,
                                   device, name, address, size);
  add({line.data(), end});
}

void Trace::note_phase(std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (!stopped_) add(fmt::format("# phase {} {}\n", precise_now().count(), report::printable(name)));
}

void Trace::add(std::string_view line) {
  const Bytes limit = process_.settings.trace_limit;
  if ((size_ += line.size()) + report::trace_cut_short.size() < limit) {
    buffer_ += line;
    if (buffer_.size() >= 64 * KiB) write_out();
    return;
  }
  buffer_.append(report::trace_cut_short).append("\n");
  write_out();
  if (!std::exchange(stopped_, true)) {
    process_.log.warn(
        fmt::format("the trace has reached CORRAL_TRACE_LIMIT, {}, and stops here.", report::format_bytes(limit)));
  }
}

void Trace::flush() {
  const std::lock_guard lock(mutex_);
  if (!stopped_ && !buffer_.empty()) write_out();
}

void Trace::write_out() {
  const NoCancel no_cancel;
  const int error =
      file_ ? host::append_to_file(file_->path(), buffer_)
            : file_.emplace(process_.path_for(process_.settings.trace), true, process_.identity).replace(buffer_);
  buffer_.clear();
  if (error == 0) return;
  stopped_ = true;
  process_.log.warn(fmt::format("cannot write the trace to {}: {}. It stops here.", report::printable(file_->path()),
                                host::error_text(error)));
}

}  // namespace corral
