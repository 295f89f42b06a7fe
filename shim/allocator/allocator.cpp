#include "shim/allocator/allocator.hpp"

#include "shim/backing/managed_backing.hpp"
#include "shim/backing/pinned_backing.hpp"
#include "shim/guard/guarded_heap.hpp"
#include "shim/heaps/movable_heap.hpp"
#include "shim/heaps/tracing.hpp"

namespace corral {
namespace {

struct ChosenHeaps final : ContextHeaps {
  explicit ChosenHeaps(const Allocator& owner) : allocator(owner) {}

  void begin_life() override {
    for (const auto& heap : all) {
      heap->blocks.reopen();
      allocator.addresses.add(*heap);
    }
    if (allocator.has_exported) device().blocks.stop_sharing();
    // A fill is made on a stream of corral's.
    const settings::Settings& settings = allocator.settings;
    if (allocator.pools_by_default() && settings.free == settings::FreeMode::fence &&
        settings.fill == settings::Fill::off)
      allocator.contexts.assume_single_stream(device().context);
  }

  const Allocator& allocator;
};

}  // namespace

std::unique_ptr<ContextHeaps> Allocator::heaps_for(Context& context) const {
  const auto choose = [&](Kind kind, const pool::Policy& policy, bool pools,
                          std::unique_ptr<Backing> backing) -> std::unique_ptr<Heap> {
    const Heap::Parts parts{contexts, listener, context, kind, policy};
    if (kind == Kind::device && guard != nullptr) return std::make_unique<GuardedHeap>(parts, *guard);
    if (!pools || !context.device.frees_by_stream) return std::make_unique<Heap>(parts, std::move(backing));
    if (kind == Kind::device) return std::make_unique<MovableHeap>(parts, spill.pages, stacks, log);
    return std::make_unique<PooledHeap>(parts, std::move(backing));
  };
  const bool pools_pinned = settings.pool_host == settings::HostPool::on
                                ? pooling
                                : settings.pool_host == settings::HostPool::automatic && pools_by_default();
  auto heaps = std::make_unique<ChosenHeaps>(*this);
  auto next = heaps->all.begin();
  *next++ = choose(Kind::device, settings.device_policy(), pooling,
                   std::make_unique<DeviceBacking>(contexts.driver, context));
  *next++ = choose(Kind::managed, settings.managed_policy(), pools_by_default() && context.device.pages_on_demand,
                   std::make_unique<ManagedBacking>(contexts.driver, context));
  for (unsigned flags = 0; flags <= ContextHeaps::pooled_flags; ++flags)
    *next++ = choose(Kind::pinned, settings.pinned_policy(), pools_pinned,
                     std::make_unique<PinnedBacking>(contexts, context, flags));
  return heaps;
}

void Allocator::drop(Context& context) const {
  for (const auto& heap : ContextHeaps::of(context).all) {
    trace_end(trace, *heap);
    heap->blocks.drop(now());
    heap->backing->forget_context();
    addresses.remove(*heap);
  }
  stream_pools.release_idle(&context.device);
}

void Allocator::release_idle(Kind kind, const Device* device) const {
  if (kind == Kind::device) stream_pools.release_idle(device);
  for (Heap& heap : addresses.heaps()) {
    if (heap.kind == kind && (device == nullptr || device == &heap.device) && heap.context.alive()) heap.release_idle();
  }
}

// A heap that begins its life meanwhile looks at the flag after it is listed.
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
      if (heap.kind == Kind::managed && heap.context.alive()) heap.blocks.release_idle(now());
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
  if (idle < worth_a_delay || idle + wanted / 4 <= most_idle_on_host(host_room())) return;
  release_idle(Kind::pinned);
  if (managed < worth_a_delay || now() < next_try.load()) return;
  if (release_managed(std::chrono::seconds(1))) {
    failures = 0;
  } else {
    next_try = now() + std::chrono::seconds(1 << std::min(++failures, 8));
  }
}

}  // namespace corral
