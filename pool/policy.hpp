// The pool's choices of size: how far a request is rounded, and how large a chunk is got for it.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "base/units.hpp"

namespace corral::pool {

// The driver aligns small allocations to 512 bytes and gives larger ones whole pages. Blocks do the same, so
// they are aligned as the program expects and take no more room than they would without a pool.
inline constexpr Bytes small_step = 512;
inline constexpr Bytes largest_small = 1 * MiB;
inline constexpr Bytes page = 2 * MiB;

/// No device is this large. Refusing more keeps every sum of sizes from overflowing.
inline constexpr Bytes largest_request = 64 * TiB;

/// What the driver takes from the device for an allocation.
constexpr Bytes driver_size(Bytes requested) {
  return requested <= largest_small ? round_up(requested, small_step) : round_up(requested, page);
}

struct Policy {
  Bytes chunk_size = 128 * MiB;    ///< The most that a new shared chunk has.
  Bytes max_split = 256 * MiB;     ///< Larger chunks hold one block at a time.
  unsigned roundup_divisions = 0;  ///< Steps between powers of two; 0 for none.
  std::optional<Bytes> max_idle;   ///< None: follow the demand.
  Bytes unearned = 0;              ///< The idle bytes that may be kept beyond what that has earned.
  Time idle_time = std::chrono::milliseconds(500);
  bool release_on_miss = false;
  bool defers_frees = false;  ///< Frees must not wait, as the driver's would: so no block is left to it.

  /// The upstream's release waits for the GPU, and an unasked wait can deadlock. So it is for the pool's owner to say
  /// when to `trim`.
  bool release_waits = false;

  /// False once the process has exported a block: every new one then has a chunk to itself.
  bool shares = true;

  /// The upstream makes more than is asked for, so the driver does not know a direct block's bounds.
  bool pads_direct = false;

  /// A larger block lies in a chunk of the pool's, earned or not, unless it is forwarded.
  Bytes largest_direct = largest_request;

  /// Whether every block is a driver allocation of exactly the size asked for.
  bool exact() const { return max_split < page; }

  /// Whether a block of this size may lie beside others.
  bool may_share(Bytes block) const { return shares && !exact() && block <= max_split; }

  /// Requires 0 < requested <= largest_request.
  Bytes block_size(Bytes requested) const {
    if (exact()) return requested;
    return driver_size(roundup_divisions == 0 ? requested : rounded_to_division(requested));
  }

  /// The chunk to get for a block: no larger than `wanted`, unless the block needs more.
  Bytes chunk_size_for(Bytes block, Bytes wanted) const {
    if (!may_share(block) || block <= largest_small) return least_chunk_for(block);
    // A whole number of such blocks, so that a run of equal requests leaves no useless tail in every chunk.
    return std::max<Bytes>(std::min({wanted, chunk_size, max_split}) / block, 1) * block;
  }

  /// The smallest chunk that holds a block.
  Bytes least_chunk_for(Bytes block) const { return may_share(block) ? round_up(block, page) : block; }

  /// The largest chunk that a block may lie in.
  Bytes loosest_fit(Bytes block) const {
    if (exact() || block <= largest_small) return least_chunk_for(block);
    return may_share(block) ? max_split : block + block / 16;
  }

 private:
  [[gnu::noinline]] Bytes rounded_to_division(Bytes requested) const {
    return round_up(requested, std::max<Bytes>(std::bit_floor(requested) / roundup_divisions, 1));
  }
};

}  // namespace corral::pool
