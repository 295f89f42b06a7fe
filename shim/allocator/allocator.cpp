#include "shim/allocator/allocator.hpp"

#include <algorithm>

#include "host/startup.hpp"
#include "shim/allocator/context_pool.hpp"

namespace corral {

void Allocator::release_idle(Kind kind, const Device* device) const {
  if (kind == Kind::device) stream_pools.release_idle(device);
  for (Heap& heap : addresses.heaps()) {
    if (heap.kind == kind && (device == nullptr || device == &heap.device) && heap.alive())
      ContextPool::of(heap).release_idle();
  }
}

Bytes Allocator::idle_of(std::initializer_list<Kind> which) const {
  Bytes idle = 0;
  for (const Heap& heap : addresses.heaps()) {
    if (heap.blocks.may_have_blocks() && std::count(which.begin(), which.end(), heap.kind) > 0)
      idle += heap.blocks.slack().idle;
  }
  return idle;
}

bool Allocator::release_at_rest(std::initializer_list<Kind> which, Time patience) const {
  bool released = false;
  contexts.while_at_rest(patience, [&] {
    for (Heap& heap : addresses.heaps()) {
      if (std::count(which.begin(), which.end(), heap.kind) > 0 && heap.alive()) heap.blocks.release_idle(now());
    }
    released = true;
  });
  return released;
}

// The GPU may be waiting for one of the launches that this holds up. So it lasts a second at most, and is tried ever
// less often while it fails.
void Allocator::make_room_on_host(Bytes wanted) const {
  constexpr Bytes worth_a_delay = 32 * MiB;
  const Bytes idle = idle_of({Kind::pinned, Kind::managed});
  if (idle < worth_a_delay || now() < next_try.load() || host_room() >= 4 * idle + wanted) return;
  if (release_at_rest({Kind::pinned, Kind::managed}, std::chrono::seconds(1))) {
    failures = 0;
  } else {
    next_try = now() + std::chrono::seconds(1 << std::min(++failures, 8));
  }
}

}  // namespace corral
