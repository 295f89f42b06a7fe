#include "host/memory.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/no_cancel.hpp"
#include "base/typed_text.hpp"
#include "host/files.hpp"

namespace corral::host {
namespace {

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* used;
  const char* reclaimable_key;
  const char* kills;
};

constexpr CgroupFiles cgroup_v1{"/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_",
                                "/memory.oom_control"};
constexpr CgroupFiles cgroup_v2{"/sys/fs/cgroup", "/memory.max", "/memory.current", "", "/memory.events"};

std::string text_of(const std::string& path) { return read_file(path).value_or(""); }

std::optional<std::uint64_t> number_in(const std::string& path) {
  return parse_integer<std::uint64_t>(trim(text_of(path)));
}

struct Cgroup {
  Bytes used = 0;
  std::optional<Bytes> limit;
  Bytes reclaimable = 0;
  std::optional<std::uint64_t> kills;

  /// The kernel drops file cache before it kills.
  Bytes needed() const { return less(used, reclaimable); }
};

/// In a container the process's own group is often mounted at the top, so directories that are not there are passed
/// over.
void read_groups(const std::string& root, const CgroupFiles& files, std::string group, std::vector<Cgroup>& found) {
  constexpr std::uint64_t unlimited_in_v1 = 1ULL << 62;
  for (;; group.resize(group.rfind('/'))) {
    const std::string directory = std::string(root).append(files.mount).append(group);
    auto limit = number_in(directory + files.limit);
    if (limit >= unlimited_in_v1) limit.reset();
    if (const auto used = limit || found.empty() ? number_in(directory + files.used) : std::nullopt) {
      const std::string stat = text_of(directory + "/memory.stat");
      const std::string prefix = files.reclaimable_key;
      found.push_back({*used, limit,
                       keyed_number(stat, prefix + "inactive_file").value_or(0) +
                           keyed_number(stat, prefix + "active_file").value_or(0),
                       keyed_number(text_of(directory + files.kills), "oom_kill")});
    }
    if (group.find('/') == std::string::npos) return;
  }
}

/// The process's own, and then each ancestor that sets a limit.
std::vector<Cgroup> cgroups(const std::string& root) {
  std::vector<Cgroup> found;
  // Lines are "number:controllers:path". Version 1's come first, and version 2's names no controller.
  const std::string groups = text_of(root + "/proc/self/cgroup");
  for (const std::string_view line : split(groups, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3 || !found.empty()) continue;
    const std::string group(line.substr(parts[0].size() + parts[1].size() + 2));
    if (parts[1].find("memory") != std::string_view::npos) read_groups(root, cgroup_v1, group, found);
    if (parts[1].empty()) read_groups(root, cgroup_v2, group, found);
  }
  return found;
}

}  // namespace

Memory read_memory(const std::string& root) {
  const std::string status = text_of(root + "/proc/self/status");
  Memory memory{.resident = keyed_number(status, "VmRSS:").value_or(0) * KiB,
                .peak_resident = keyed_number(status, "VmHWM:").value_or(0) * KiB,
                .virtual_size = keyed_number(status, "VmSize:").value_or(0) * KiB};
  if (const auto mode = number_in(root + "/proc/sys/vm/overcommit_memory"))
    memory.overcommit_mode = static_cast<int>(*mode);

  for (const Cgroup& group : cgroups(root)) {
    if (!memory.cgroup_used) memory.cgroup_oom_kills = group.kills;
    if (memory.cgroup_limit && group.limit >= memory.cgroup_limit) continue;
    memory.cgroup_used = group.used;
    memory.cgroup_limit = group.limit;
    memory.cgroup_reclaimable = group.reclaimable;
    memory.near_limit = group.limit && group.needed() >= *group.limit / 10 * 9;
  }
  return memory;
}

std::optional<Bytes> memory_available(const std::string& root) {
  const auto kibibytes = keyed_number(text_of(root + "/proc/meminfo"), "MemAvailable:");
  return kibibytes ? std::optional(*kibibytes * KiB) : std::nullopt;
}

Bytes memory_left(const std::string& root) {
  Bytes left = memory_available(root).value_or(TiB);
  for (const Cgroup& group : cgroups(root)) {
    if (group.limit) left = std::min(left, *group.limit - std::min(*group.limit, group.needed()));
  }
  return left;
}

std::optional<std::uint64_t> keyed_number(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with(key) || line.find_first_of(" \t") != key.size()) continue;
    const std::string_view rest = trim(line.substr(key.size()));
    return parse_integer<std::uint64_t>(rest.substr(0, rest.find(' ')));
  }
  return std::nullopt;
}

std::optional<std::uint64_t> stat_field(int pid, std::size_t number) {
  // The name, which is field 2, may itself hold spaces and parentheses.
  const std::string stat = text_of("/proc/" + std::to_string(pid) + "/stat");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  return number - 2 < fields.size() ? parse_integer<std::uint64_t>(fields[number - 2]) : std::nullopt;
}

// The kernel refuses to write from a bad address. Unlike process_vm_readv, no sandbox forbids this.
bool read_if_mapped(const void* address, std::span<std::byte> into) {
  const NoCancel no_cancel;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  const auto size = static_cast<ssize_t>(into.size());
  const bool is_read = write(ends[1], address, into.size()) == size && read(ends[0], into.data(), into.size()) == size;
  for (const int end : ends) close(end);
  return is_read;
}

}  // namespace corral::host
