// Waiting for another thread or the GPU, but never for ever.
#pragma once

#include <thread>

#include "shim/no_cancel.hpp"
#include "shim/startup.hpp"

namespace corral {

/// Returns whether `done()` came true within `patience`. It is asked at least once.
bool wait_until(auto done, Time patience) {
  const NoCancel no_cancel;
  for (const Time start = precise_now(); !done();) {
    const Time spent = precise_now() - start;
    if (spent >= patience) return false;
    if (spent < std::chrono::milliseconds(1)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  return true;
}

}  // namespace corral
