// What the pools of one device share.
#pragma once

#include <limits>

#include "pool/history.hpp"
#include "pool/spin_lock.hpp"
#include "pool/statistics.hpp"

namespace corral::pool {

/// One lock guards this and every pool that counts into it, so a device's peaks are true ones.
struct Account {
  mutable SpinLock lock;
  Statistics statistics;
  Health health;
  Timeline timeline;
  RecentCalls recent_calls;
  Bytes limit = std::numeric_limits<Bytes>::max();  ///< On reserved bytes.
  Bytes promised = 0;                               ///< Being asked of the upstream now; counts against the limit.
  Bytes most_allocated = 0;                         ///< Ever: unlike the peak in the statistics, it is never reset.

  void note_levels(Time now) {
    timeline.note(now, statistics.requested_bytes.all.current, statistics.reserved_bytes.all.current);
  }
};

}  // namespace corral::pool
