// What is tried when a call runs out of memory. The door takes one step at a time, after the hook has returned and
// before it runs again: so no lock is held, and neither the meter nor the gate is in use.
#pragma once

#include "shim/allocator/allocator.hpp"

namespace corral {

namespace recovery {

/// What a step is given. It returns false, having done nothing, if it cannot help.
struct Case {
  const Allocator& allocator;
  Need& need;
  const Asker& asker;

  /// Whether corral may do more than give back its own memory. A call inside another may be inside the gate.
  bool may_go_further() const {
    return need.kind == Kind::device && !need.may_be_hosts && need.device != nullptr && !Rescues::is_releasing &&
           !allocator.contexts.exiting && Thread::current->hook_depth == 1;
  }
  bool may_reclaim() const { return allocator.reclaims() && may_go_further(); }
};

inline bool release_on_host(const Case& it) {
  const bool helps = it.allocator.serves() && it.need.kind != Kind::device;
  if (helps) it.allocator.release_idle(it.need.kind);
  return helps;
}

inline bool release_on_own_gpu(const Case& it) {
  const bool helps = it.allocator.serves() && it.need.kind != Kind::pinned && it.need.device != nullptr;
  if (helps) it.allocator.release_idle(Kind::device, it.need.device);
  return helps;
}

// Only of a heap's own device memory is it certain which GPU it needs.
inline bool release_on_all_gpus(const Case& it) {
  const Need& need = it.need;
  const bool is_certain = need.kind == Kind::pinned || (need.kind == Kind::device && need.heap != nullptr);
  const bool helps =
      it.allocator.serves() && !is_certain && (need.device == nullptr || it.allocator.contexts.live().size() > 1);
  if (helps) it.allocator.release_idle(Kind::device);
  return helps;
}

inline bool trim_driver_pools(const Case& it) {
  return it.may_reclaim() && it.allocator.rescues.trim_driver_pools(it.need, it.asker);
}

// What a framework frees may stay in corral's pool.
inline bool empty_caches(const Case& it) {
  Rescues& rescues = it.allocator.rescues;
  const bool helps =
      it.may_reclaim() && (rescues.empty_caches(it.need, it.asker) || rescues.follow_others(it.need, it.asker));
  if (helps) it.allocator.release_idle(Kind::device, it.need.device);
  return helps;
}

template <unsigned boldness>
bool move_out(const Case& it) {
  return it.allocator.spill.is_on && it.may_go_further() && it.allocator.spill.move_out(it.need, it.asker, boldness);
}

inline bool place_on_host(const Case& it) {
  return it.may_reclaim() && it.allocator.spill.allow_host(it.need, it.asker);
}

// What was released may have gone to other threads, which have since left corral with more to release.
inline bool release_again(const Case& it) {
  const Need& need = it.need;
  if (!it.may_go_further() || need.heap == nullptr || passes_limit(need)) return false;
  const Bytes room = [&] {
    const Permit permit(need.device);
    const Bytes guards = std::max<std::int64_t>(need.device->account().overhead, 0);
    const Bytes unused = std::max(guards, need.heap->reclaimable());
    return unused + it.allocator.contexts.free_on(*need.device).value_or(0);
  }();
  return need.size <= room && !lack_of(need, room) && release_on_own_gpu(it);
}

/// What costs least comes first.
inline constexpr std::array<bool (*)(const Case&), 9> steps{release_on_host,   release_on_own_gpu, release_on_all_gpus,
                                                            trim_driver_pools, empty_caches,       move_out<1>,
                                                            move_out<4>,       move_out<16>,       place_on_host};

/// Takes the next step that can help, counting in `taken`. False once none is left.
inline bool make_room(const Case& it, std::uint8_t& taken) {
  while (taken < steps.size()) {
    if (steps[taken++](it)) return true;
  }
  constexpr std::size_t most_repeats = 64;
  return taken++ < steps.size() + most_repeats && release_again(it);
}

}  // namespace recovery
}  // namespace corral
