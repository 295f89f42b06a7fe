// CORRAL_LIMIT: the most that a device's pools may reserve together.
#pragma once

#include <algorithm>
#include <limits>

#include "base/units.hpp"

namespace corral::pool {

struct Limit {
  /// What may be added to `held` bytes.
  Bytes left_beside(Bytes held) const { return less(bytes, held + promised); }

  Bytes bytes = std::numeric_limits<Bytes>::max();
  Bytes promised = 0;  ///< Being asked of the upstream now, outside the lock.
};

}  // namespace corral::pool
