// Waiting for another thread or the GPU, but never for ever.
#pragma once

#include <thread>

#include "base/no_cancel.hpp"
#include "base/units.hpp"

namespace corral {

/// Returns whether `done()` came true within `patience`. It is asked at least once.
bool wait_until(auto done, Time patience) {
  const NoCancel no_cancel;
  for (const auto start = std::chrono::steady_clock::now(); !done();) {
    const Time waited = std::chrono::steady_clock::now() - start;
    if (waited >= patience) return false;
    if (waited < std::chrono::milliseconds(1)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  return true;
}

}  // namespace corral
