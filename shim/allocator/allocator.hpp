// Which heaps a context gets, and what is done to several heaps at once.
#pragma once

#include "shim/allocator/spill.hpp"
#include "shim/allocator/stream_pools.hpp"
#include "shim/guard/guard.hpp"
#include "shim/heaps/address_map.hpp"
#include "shim/ledger/trace.hpp"

namespace corral {

struct Allocator {
  std::unique_ptr<ContextHeaps> heaps_for(Context& context) const;

  /// The context has gone, and its memory with it.
  void drop(Context& context) const;

  /// On one device, or all if null.
  void release_idle(Kind kind, const Device* device = nullptr) const;

  /// Once the process has exported a block.
  void stop_sharing() const;

  Bytes idle_of(Kind kind) const;

  /// Releases the idle managed chunks, and returns true, if the GPUs come to rest within `patience`.
  bool release_managed(Time patience) const;

  /// Releases idle pinned and managed chunks if the host is short of memory, or would be with `wanted` more.
  void make_room_on_host(Bytes wanted) const;

  /// Whether any heap may hold what is not the driver's own allocation.
  bool serves() const { return pooling || guard != nullptr; }

  /// Under the guard, a use after a free should fault.
  bool pools_by_default() const { return pooling && guard == nullptr; }

  /// With the pool and the guard off, corral only observes.
  bool reclaims() const { return settings.oom != settings::OomMode::fail && (settings.pool || settings.guards()); }

  const settings::Settings& settings;
  const bool pooling;
  AddressMap& addresses;
  Trace& trace;
  Contexts& contexts;
  StreamPools& stream_pools;
  Rescues& rescues;
  Spill& spill;
  StackTable& stacks;
  Log& log;
  Heap::Listener& listener;
  Guard* const guard;  ///< Null while it is off.

  mutable std::atomic<bool> has_exported{false};

  // For `make_room_on_host`.
  mutable std::atomic<Time> next_try{};
  mutable std::atomic<int> failures{0};
};

}  // namespace corral
