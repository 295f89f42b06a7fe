// What is tried when a call runs out of memory. The door takes one step at a time, after the hook has returned and
// before it runs again: so no lock is held, and neither the meter nor the gate is in use.
#pragma once

#include "shim/allocator/allocator.hpp"

namespace corral {

/// What a call lacked. It has changed nothing, and may be made again.
struct Need {
  Kind kind = Kind::device;
  Bytes size = 0;            ///< 0 where the driver does not say.
  Device* device = nullptr;  ///< Null for the calling thread's.
  bool is_reported = false;  ///< If it fails in the end, the report says why.
  Heap* heap = nullptr;      ///< That was asked, if any was.
  pool::Attempt attempt;     ///< What came of that.
};

namespace recovery {

// Each step returns false, having done nothing, if it cannot help.

inline bool release_on_host(const Allocator& allocator, const Need& need) {
  if (need.kind != Kind::device) allocator.release_idle(need.kind);
  return need.kind != Kind::device;
}

inline bool release_on_own_gpu(const Allocator& allocator, const Need& need) {
  const bool helps = need.kind != Kind::pinned && need.device != nullptr;
  if (helps) allocator.release_idle(Kind::device, need.device);
  return helps;
}

// Only of a heap's own device memory is it certain which GPU it needs.
inline bool release_on_all_gpus(const Allocator& allocator, const Need& need) {
  const bool is_certain = need.kind == Kind::pinned || (need.kind == Kind::device && need.heap != nullptr);
  const bool helps = !is_certain && (need.device == nullptr || allocator.contexts.live().size() > 1);
  if (helps) allocator.release_idle(Kind::device);
  return helps;
}

/// What costs least comes first.
inline constexpr std::array steps{release_on_host, release_on_own_gpu, release_on_all_gpus};

/// Takes the next step that can help, counting in `taken`. False once none is left.
inline bool make_room(const Allocator& allocator, const Need& need, std::uint8_t& taken) {
  while (allocator.serves() && taken < steps.size()) {
    if (steps[taken++](allocator, need)) return true;
  }
  return false;
}

}  // namespace recovery
}  // namespace corral
