#include "cli/launch/descendants.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "base/typed_text.hpp"
#include "host/files.hpp"
#include "host/memory.hpp"

namespace corral::cli {

void Descendants::sample() {
  std::map<int, bool> present;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const auto pid = parse_integer<int>(entry->path().filename().string());
    if (pid) present[*pid] = is_descendant(*pid);
  }
  living_ = std::move(present);

  for (const auto& [pid, is_ours] : living_) {
    if (!is_ours) continue;
    const std::string status = host::read_file(fmt::format("/proc/{}/status", pid)).value_or("");
    Process& process = all_[pid];
    process.peak_resident = std::max(process.peak_resident, host::keyed_number(status, "VmHWM:").value_or(0) * KiB);
    if (status.starts_with("Name:\t")) process.name = status.substr(6, status.find('\n') - 6);
  }
}

void Descendants::note_exit(int pid, Bytes peak_resident) {
  all_[pid].peak_resident = std::max(all_[pid].peak_resident, peak_resident);
}

bool Descendants::is_descendant(int pid) {
  const auto [entry, is_new] = living_.try_emplace(pid, false);
  if (is_new) {
    constexpr std::size_t parent_field = 4;
    const auto parent = static_cast<int>(host::stat_field(pid, parent_field).value_or(0));
    entry->second = parent == getpid() || (parent > 0 && is_descendant(parent));
  }
  return entry->second;
}

}  // namespace corral::cli
