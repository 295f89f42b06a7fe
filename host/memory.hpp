// The host memory of a process, and the limits that the kernel holds it to.
#pragma once

#include "report/report.hpp"

namespace corral::host {

/// Of the calling process, but for `pinned`. `root` is put before /proc and /sys.
report::HostMemory read_memory(const std::string& root = "");

/// The number after `key` at the start of a line, as in /proc/PID/status and a cgroup's files.
std::optional<std::uint64_t> keyed_number(std::string_view text, std::string_view key);

/// Field `number` of /proc/PID/stat, counted from 1 as in proc(5). Requires a numeric field after the name.
std::optional<std::uint64_t> stat_field(int pid, std::size_t number);

}  // namespace corral::host
