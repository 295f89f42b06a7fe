// Where a pool's chunks come from, and how they go back. When they do is for the pool to say.
#pragma once

#include <functional>
#include <span>

#include "pool/event.hpp"
#include "pool/policy.hpp"

namespace corral::pool {

/// The one upstream error that a pool acts on. Any other is passed to the caller as it is.
inline constexpr int out_of_memory = 2;

struct Grant {
  Address address = 0;
  int error = 0;
};

/// Idle chunks on their way back.
struct Release {
  std::span<const Address> chunks;
  Bytes bytes = 0;
  Time latest_free = Time::max();  ///< No work that was queued after this has used them.

  /// Whether the pool has been dropped since. The upstream has then taken them back itself, and may have given their
  /// addresses to someone else.
  std::function<bool()> is_stale = [] { return false; };
};

/// Only `counted` and `most_idle` are called under a pool's lock.
class Upstream {
 public:
  /// A `direct` allocation is for the program to release, and any other for the pool.
  virtual Grant acquire(Bytes size, bool direct, Tag asker) = 0;
  /// The account now has what was acquired.
  virtual void counted() noexcept {}

  virtual void release(const Release& idle) noexcept = 0;

  /// What can still be acquired without leaving too little for everyone else.
  virtual Bytes room() = 0;

  /// How much may lie idle beside that much room.
  virtual Bytes most_idle(Bytes room) const { return room > 0 ? largest_request : 0; }

 protected:
  ~Upstream() = default;
};

}  // namespace corral::pool
