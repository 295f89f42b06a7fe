#include "shim/contexts/captures.hpp"

#include <algorithm>

namespace corral {

void Captures::add(const Capture& capture) {
  const std::lock_guard lock(mutex_);
  captures_.push_back(capture);
  ++count_;
}

void Captures::remove(CUstream stream, int tid) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(captures_.begin(), captures_.end(), [&](const Capture& capture) {
    return capture.stream == stream && capture.tid == tid;
  });
  if (found == captures_.end()) return;
  captures_.erase(found);
  --count_;
}

bool Captures::has(CUstream stream) {
  const std::lock_guard lock(mutex_);
  return std::any_of(captures_.begin(), captures_.end(),
                     [&](const Capture& capture) { return capture.stream == stream; });
}

void Captures::remove_all_of(CUcontext context) {
  const std::lock_guard lock(mutex_);
  count_ -= std::erase_if(captures_, [&](const Capture& capture) { return capture.context == context; });
}

}  // namespace corral
