// The report: putting it together, and keeping it on disk.
#pragma once

#include <map>
#include <mutex>

#include "host/output_file.hpp"
#include "report/leaks.hpp"

namespace corral {

class ContextPool;
class Process;
class Thread;
struct Device;

class Reporter {
 public:
  explicit Reporter(Process& process) : process_(process) {}

  /// Returns whether a report is now on disk. After the complete one, no other is written.
  bool save(bool complete, std::size_t most_blocks = 8192);

  /// The keeper's round: watches for growth and a lack of host memory, and saves a changed report when it is due.
  void refresh();

  /// At exit.
  void finish();

  void note_phase(std::string_view name);

  // In chunk_maps.cpp.
  void dump(std::string_view occasion);
  void dump_growth(const ContextPool& pool, Bytes size, bool after);
  void note_release(const ContextPool& pool, Bytes size);

  // In out_of_memory.cpp.
  void note_out_of_memory(Device& device, Bytes size, const Thread& thread);

 private:
  struct DeviceNotes {
    report::GrowthWatch blocks;
    report::GrowthWatch events;
    std::vector<report::OutOfMemory> out_of_memory;
    Time last_out_of_memory{};
  };

  // In assemble.cpp.
  report::Report assemble(bool complete, std::size_t room_for_blocks);
  void add_leaks(report::Report& report, const report::Device& device);
  report::HostMemory host_memory();

  void watch_growth();
  bool write(const report::Report& report);

  Process& process_;

  std::mutex notes_mutex_;
  std::map<int, DeviceNotes> notes_;
  std::vector<report::Phase> phases_;
  std::uint64_t phases_omitted_ = 0;

  std::mutex file_mutex_;
  std::optional<host::OutputFile> file_;
  bool finished_ = false;
  bool complained_ = false;

  // The keeper's own.
  std::optional<Time> last_look_;
  std::uint64_t saved_state_ = 0;
  Bytes saved_resident_ = 0;
  bool warned_of_limit_ = false;
};

}  // namespace corral
