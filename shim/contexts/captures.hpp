// The graph captures that are under way. While there is one, corral makes no call on a whole context: from any thread
// and in any mode, that would end it.
#pragma once

#include <cuda.h>

#include <atomic>
#include <vector>

#include "base/locks.hpp"

namespace corral {

class Captures {
 public:
  struct Capture {
    CUstream stream;
    int tid;  ///< For a thread's own default stream, whose handle is the same in all; else 0.
    CUcontext context;
  };

  bool any() const { return count_.load() != 0; }

  /// Before the driver is asked to begin it. Then every context's Waiter must be drained.
  void add(const Capture& capture);

  /// The stream's capture is over, or never began. Harmless if it had none.
  void remove(CUstream stream, int tid);

  bool has(CUstream stream);

  /// Captures end with their context.
  void remove_all_of(CUcontext context);

 private:
  std::atomic<std::size_t> count_{0};
  Mutex<> mutex_;
  std::vector<Capture> captures_;
};

}  // namespace corral
