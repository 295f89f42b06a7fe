// CORRAL_TRACE: every counted call, as a line of text.
#pragma once

#include <mutex>

#include "host/output_file.hpp"
#include "shim/threads/api_call.hpp"

namespace corral {

class Process;

class Trace {
 public:
  explicit Trace(Process& process);

  /// For the file, or for the log at level `trace`.
  bool wanted() const { return wanted_; }

  void note(int tid, int device, ApiCall call, std::uint64_t address, Bytes size) {
    if (wanted_) write_call(tid, device, call, address, size);
  }
  void note_phase(std::string_view name);

  void flush();

 private:
  void write_call(int tid, int device, ApiCall call, std::uint64_t address, Bytes size);
  void add(std::string_view line);
  void write_out();

  Process& process_;
  const bool wanted_;
  std::mutex mutex_;
  bool stopped_;
  std::optional<host::OutputFile> file_;
  std::string buffer_;
  Bytes size_ = 0;
};

}  // namespace corral
