// CORRAL_TRACE: every counted call, as a line of text.
#pragma once

#include "host/output_file.hpp"
#include "shim/ledger/device.hpp"
#include "shim/system/log.hpp"

namespace corral {

class Trace {
 public:
  /// `path` is empty for no file.
  Trace(std::string path, Bytes limit, const host::Identity& process, Log& log);

  /// For the file, or for the log at level `trace`.
  bool wanted() const { return wanted_; }

  /// A free must come here before its address can be given out again.
  void note(const Device& device, ApiCall call, std::uint32_t thread, Extent block) {
    if (wanted_) [[unlikely]] {
      write(device.ordinal, call, thread, block);
    }
  }
  void note_phase(std::string_view name);

  void flush();

 private:
  void write(int device, ApiCall call, std::uint32_t thread, Extent block);
  void add(std::string_view line);
  void write_out();

  const std::string path_;
  const Bytes limit_;
  const host::Identity& process_;
  Log& log_;
  const bool wanted_;
  Mutex<> mutex_;
  bool stopped_;
  std::optional<host::OutputFile> file_;
  std::string buffer_;
  Bytes size_ = 0;
};

}  // namespace corral
