// What a call lacked. It has changed nothing, and may be made again.
#pragma once

#include "shim/heaps/heap.hpp"

namespace corral {

struct Need {
  Kind kind = Kind::device;
  Bytes size = 0;             ///< 0 where the driver does not say.
  Device* device = nullptr;   ///< Null for the calling thread's.
  bool is_reported = false;   ///< If it fails in the end, the report says why.
  Heap* heap = nullptr;       ///< That was asked, if any was.
  pool::Attempt attempt;      ///< What came of that.
  bool can_place = false;     ///< The hook can serve it from the host.
  bool may_be_hosts = false;  ///< It is not sure that a GPU's memory would help.

  std::optional<Bytes> on_device;  ///< Tells it to do so, beyond this much.
};

/// Who has that need.
struct Asker {
  /// A pool that is growing, or else the library that made the call. Slow.
  Owner owner() const { return stacks.owner_here(purpose); }

  Thread& thread;
  StackTable& stacks;
  std::string call;
  Purpose purpose = Purpose::other;
};

/// Whether CORRAL_LIMIT refuses it.
inline bool passes_limit(const Need& need) {
  pool::Account& account = need.device->account();
  const std::lock_guard lock(account.lock);
  return need.heap != nullptr && need.size > account.limit.left_beside(account.statistics.reserved_bytes.all.current);
}

/// What the device lacks for it. None if it seems to have room, so that the cause is another.
inline std::optional<Bytes> lack_of(const Need& need, Bytes free) {
  constexpr Bytes never_given = 32 * MiB;  // The driver refuses a little less than it calls free.
  if (need.size == 0) return free < need.device->total_bytes / 4 ? std::optional(pool::page) : std::nullopt;
  if (need.size > need.device->total_bytes || need.size + never_given <= free) return std::nullopt;
  return std::max(round_up(less(need.size, free), pool::page), pool::page);
}

}  // namespace corral
