// The host memory of a process, and the limits that the kernel holds it to.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/units.hpp"

namespace corral::host {

struct Memory {
  Bytes resident = 0;
  Bytes peak_resident = 0;
  Bytes virtual_size = 0;
  Bytes pinned = 0;
  std::optional<Bytes> cgroup_limit;
  std::optional<Bytes> cgroup_used;
  std::optional<Bytes> cgroup_reclaimable;
  std::optional<std::uint64_t> cgroup_oom_kills;
  std::optional<int> overcommit_mode;
  bool near_limit = false;
};

/// Of the calling process, but for `pinned`. `root` is put before /proc and /sys.
Memory read_memory(const std::string& root = "");

/// What the machine has left, if it drops its page cache.
std::optional<Bytes> memory_available(const std::string& root = "");

/// What the process can still take before the kernel would kill: the least that the machine or any cgroup has left.
Bytes memory_left(const std::string& root = "");

/// The number after `key` at the start of a line, as in /proc/PID/status and a cgroup's files.
std::optional<std::uint64_t> keyed_number(std::string_view text, std::string_view key);

/// Field `number` of /proc/PID/stat, counted from 1 as in proc(5). Requires a numeric field after the name.
std::optional<std::uint64_t> stat_field(int pid, std::size_t number);

/// Copies from an address of this process that may not be readable. Returns whether it was.
bool read_if_mapped(const void* address, std::span<std::byte> into);

}  // namespace corral::host
