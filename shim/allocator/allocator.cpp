#include "shim/allocator/allocator.hpp"

#include "host/startup.hpp"
#include "shim/allocator/context_pool.hpp"
#include "shim/backing/host_room.hpp"

namespace corral {

void Allocator::release_idle(Kind kind, const Device* device) const {
  if (kind == Kind::device) stream_pools.release_idle(device);
  for (Heap& heap : addresses.heaps()) {
    if (heap.kind == kind && (device == nullptr || device == &heap.device) && heap.alive())
      ContextPool::of(heap).release_idle();
  }
}

// A pool that opens meanwhile looks at the flag after it is listed.
void Allocator::stop_sharing() const {
  if (has_exported.exchange(true)) return;
  for (Heap& heap : addresses.heaps()) {
    if (heap.kind == Kind::device) heap.blocks.stop_sharing();
  }
}

Bytes Allocator::idle_of(Kind kind) const {
  Bytes idle = 0;
  for (const Heap& heap : addresses.heaps()) {
    if (heap.kind == kind && heap.blocks.may_have_blocks()) idle += heap.blocks.slack().idle;
  }
  return idle;
}

bool Allocator::release_managed(Time patience) const {
  bool released = false;
  contexts.while_at_rest(patience, [&] {
    for (Heap& heap : addresses.heaps()) {
      if (heap.kind == Kind::managed && heap.alive()) heap.blocks.release_idle(now());
    }
    released = true;
  });
  return released;
}

// The GPU may be waiting for one of the launches that a release of managed memory holds up. So that lasts a second at
// most, and is tried ever less often while it fails.
void Allocator::make_room_on_host(Bytes wanted) const {
  constexpr Bytes worth_a_delay = 32 * MiB;
  const Bytes managed = idle_of(Kind::managed), idle = managed + idle_of(Kind::pinned);
  if (idle < worth_a_delay || host_room() >= 4 * idle + wanted) return;
  release_idle(Kind::pinned);
  if (managed < worth_a_delay || now() < next_try.load()) return;
  if (release_managed(std::chrono::seconds(1))) {
    failures = 0;
  } else {
    next_try = now() + std::chrono::seconds(1 << std::min(++failures, 8));
  }
}

}  // namespace corral
