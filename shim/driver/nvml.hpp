// What NVML says that this process holds. The library is opened on first use, and may be missing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace corral::nvml {

/// Requires that this process has a context on the GPU: in a container NVML's pids may not be ours, and the only
/// process there is then taken to be this one.
std::optional<Bytes> bytes_held_on(const std::string& uuid);

struct Presence {
  std::string uuid;
  std::optional<Bytes> bytes;
};

/// The GPUs on which NVML lists our pid, for compute or graphics.
std::vector<Presence> presences();

}  // namespace corral::nvml
