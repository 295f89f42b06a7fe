// What NVML says that processes hold. The library may be missing; once open, it stays so.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace corral::nvml {

/// Opening takes tens of milliseconds, so it is done on a thread of its own, beside the making of the first context.
void begin_opening(const std::string& uuid);
/// Opens it on the calling thread if that one has not begun, and otherwise waits for a bounded time.
bool is_open();

/// Bytes by pid, as nvidia-smi lists them. In a container the pids may be the host's.
using Listing = std::multimap<int, Bytes>;
std::optional<Listing> processes_on(const std::string& uuid);

/// Picks this process out of one GPU's listings, whatever its pid is there.
class OwnRow {
 public:
  /// `known` is the least that this process can hold, and `expected` what it is thought to. None if there is no
  /// telling.
  std::optional<Bytes> find(const Listing& listing, Bytes known, Bytes expected);

 private:
  std::optional<int> pid_;
  Listing earlier_;
  Bytes expected_earlier_ = 0;
};

struct Presence {
  std::string uuid;
  std::optional<Bytes> bytes;
};

/// The GPUs on which NVML lists our pid, for compute or graphics.
std::vector<Presence> presences();

}  // namespace corral::nvml
