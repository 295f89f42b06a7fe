// What the host can spare, within its cgroups' limits.
#pragma once

#include <atomic>

#include "base/no_cancel.hpp"
#include "host/memory.hpp"
#include "host/startup.hpp"

namespace corral {

// The reserve is what a program can fill between two looks. It is read again no sooner than a program could have used
// up the rest, since that takes several files.
inline Bytes host_room() {
  constexpr Bytes reserve = GiB, fastest_in_a_millisecond = 32 * MiB;
  static constinit std::atomic<Bytes> room{0};
  static constinit std::atomic<Time::rep> good_until{0};
  if (now().count() >= good_until) {
    const NoCancel no_cancel;
    const Bytes left = host::memory_left();
    room = less(left, reserve);
    good_until = (now() + std::chrono::milliseconds(20 + room / 2 / fastest_in_a_millisecond)).count();
  }
  return room;
}

/// A host that runs out kills a process. So no more lies idle there than a quarter of the room.
constexpr Bytes most_idle_on_host(Bytes room) { return room / 4; }

}  // namespace corral
