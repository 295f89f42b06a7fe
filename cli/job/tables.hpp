// The tables that describe a job, on a terminal and on a page.
#pragma once

#include "cli/formats/table.hpp"
#include "cli/job/job.hpp"

namespace corral::cli {

/// A row for each device of each process, the largest first in a job of many.
Table memory_table(const Job& job);

Table gpu_table(const Job& job);

/// A row for each process, the largest first.
Table host_memory_table(const Job& job);

/// What one thread did on one device.
struct DeviceUse {
  std::uint64_t calls = 0;
  Bytes bytes = 0;  ///< Allocated, in all.
  bool on_default = false;
  std::optional<report::Severity> stray;  ///< Above a note.
};

struct ThreadUse {
  std::string label;
  std::map<int, DeviceUse> devices;

  bool strays() const;
};

/// Threads that made a call on some device, strays first.
std::vector<ThreadUse> thread_uses(const report::Report& report);

/// "12 calls, 3 MiB".
std::string describe(const DeviceUse& use);

}  // namespace corral::cli
