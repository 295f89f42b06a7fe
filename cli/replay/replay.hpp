// A trace run through the real pool, over a driver that only counts.
#pragma once

#include <functional>
#include <vector>

#include "cli/input/trace.hpp"
#include "cli/progress.hpp"
#include "pool/snapshot.hpp"
#include "settings/settings.hpp"

namespace corral::cli {

/// Over all devices; the peak is the sum of theirs.
struct ReplayResult {
  Bytes peak_reserved = 0;
  std::uint64_t misses = 0;
  std::uint64_t evictions = 0;
  std::uint64_t failures = 0;  ///< Allocations that the limit refused.
};

/// One change in a device's pool.
struct PoolStep {
  enum class Change : std::uint8_t { chunk_acquired, chunk_released, block_allocated, block_freed };
  using Visit = std::function<void(const PoolStep&)>;

  Change change;
  Time time;
  Address address;
  Bytes size;
  report::StackId stack = 0;
};

/// The most that the trace's live blocks would take with no pool, as the driver rounds them.
Bytes driver_peak(const Trace& trace);

/// Devices are of unlimited size, so a limit must be in bytes.
ReplayResult replay(const Trace& trace, const settings::Settings& settings, Progress* progress = nullptr);

/// Of one device, under the default settings. Returns its chunks at the end. `visit` may be empty.
std::vector<pool::ChunkView> replay_device(const Trace& trace, int device, const PoolStep::Visit& visit);

}  // namespace corral::cli
