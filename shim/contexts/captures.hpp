// The graph captures that are under way. While there is one, corral makes no call on a whole context: from any thread
// and in any mode, that would end it.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <vector>

#include "base/locks.hpp"

namespace corral {

class Captures {
 public:
  struct Capture {
    CUstream stream;
    int tid;  ///< For a thread's own default stream, whose handle is the same in all; else 0.
    CUcontext context;
    bool makes_graph;  ///< And does not add to one.
  };

  bool any() const { return count_.load() != 0; }

  /// The number of the latest to begin, from 1; or 0 if none is under way.
  std::uint64_t number() const { return any() ? begun_.load() : 0; }

  /// Before the driver is asked to begin it. Then every context's Waiter must be drained.
  void add(const Capture& capture) {
    const std::lock_guard lock(mutex_);
    captures_.push_back(capture);
    ++count_;
    ++begun_;
  }

  /// The stream's capture is over, or never began. Harmless if it had none. Returns its `makes_graph`.
  bool remove(CUstream stream, int tid) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(captures_.begin(), captures_.end(), [&](const Capture& capture) {
      return capture.stream == stream && capture.tid == tid;
    });
    if (found == captures_.end()) return false;
    const bool makes_graph = found->makes_graph;
    captures_.erase(found);
    --count_;
    return makes_graph;
  }

  bool has(CUstream stream) {
    const std::lock_guard lock(mutex_);
    return std::any_of(captures_.begin(), captures_.end(),
                       [&](const Capture& capture) { return capture.stream == stream; });
  }

  /// Captures end with their context.
  void remove_all_of(CUcontext context) {
    const std::lock_guard lock(mutex_);
    count_ -= std::erase_if(captures_, [&](const Capture& capture) { return capture.context == context; });
  }

 private:
  std::atomic<std::size_t> count_{0};
  std::atomic<std::uint64_t> begun_{0};
  Mutex<> mutex_;
  std::vector<Capture> captures_;
};

}  // namespace corral
