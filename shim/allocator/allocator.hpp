// What all pools share, and what is done to several at once.
#pragma once

#include "shim/allocator/stream_pools.hpp"
#include "shim/guard/guard.hpp"

namespace corral {

class ContextPool;

struct Allocator {
  /// How the layers above hear of what is rare.
  class Listener {
   public:
    virtual void pool_grows(const ContextPool& pool, Bytes size, bool after) = 0;
    virtual void pool_released(const ContextPool& pool, Bytes size) = 0;
    /// `size` is 0 where the driver does not say how much it needed.
    virtual void ran_out_of_memory(Thread& thread, Device& device, std::string_view call, Bytes size) = 0;

   protected:
    ~Listener() = default;
  };

  /// On one device, or all if null.
  void release_idle(Kind kind, const Device* device = nullptr) const;

  /// Once the process has exported a block.
  void stop_sharing() const;

  Bytes idle_of(Kind kind) const;

  /// Releases the idle managed chunks, and returns true, if the GPUs come to rest within `patience`.
  bool release_managed(Time patience) const;

  /// Releases idle pinned and managed chunks if the host is short of memory, or would be with `wanted` more.
  void make_room_on_host(Bytes wanted) const;

  /// Under the guard, a use after a free should fault.
  bool pools_by_default() const { return pooling && guard == nullptr; }

  const settings::Settings& settings;
  const bool pooling;
  AddressMap& addresses;
  Ledger& ledger;
  Contexts& contexts;
  StreamPools& stream_pools;
  Listener& listener;
  Guard* const guard;  ///< Null while it is off.

  mutable std::atomic<bool> has_exported{false};

  // For `make_room_on_host`.
  mutable std::atomic<Time> next_try{};
  mutable std::atomic<int> failures{0};
};

}  // namespace corral
