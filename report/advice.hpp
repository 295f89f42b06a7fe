// What the pool's figures mean, in sentences: its health, and what to change.
#pragma once

#include "report/report.hpp"

namespace corral::report {

/// The settings that advice must know of, so as not to suggest what is set already.
struct Tuning {
  bool pooling = true;
  pool::Policy policy;
  Bytes max_waste = TiB;
};

/// Fills in the verdict, summary, share, time saved and advice of `device.health`.
void assess_health(Device& device, const Tuning& tuning, Time elapsed);

}  // namespace corral::report
