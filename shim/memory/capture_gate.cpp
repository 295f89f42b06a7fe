#include "shim/memory/capture_gate.hpp"

#include <algorithm>
#include <thread>

namespace corral {

void CaptureGate::close(const Capture& capture) {
  {
    const std::lock_guard lock(mutex_);
    captures_.push_back(capture);
    state_ += one_capture;
  }
  while (state_.load() % one_capture != 0) std::this_thread::yield();
}

void CaptureGate::open(CUstream stream, int tid) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(captures_.begin(), captures_.end(), [&](const Capture& capture) {
    return capture.stream == stream && capture.tid == tid;
  });
  if (found == captures_.end()) return;
  captures_.erase(found);
  state_ -= one_capture;
}

bool CaptureGate::has(CUstream stream) {
  const std::lock_guard lock(mutex_);
  return std::any_of(captures_.begin(), captures_.end(),
                     [&](const Capture& capture) { return capture.stream == stream; });
}

void CaptureGate::open_all_of(CUcontext context) {
  const std::lock_guard lock(mutex_);
  state_ -= one_capture * std::erase_if(captures_, [&](const Capture& capture) { return capture.context == context; });
}

}  // namespace corral
