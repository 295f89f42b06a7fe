// A thread-safe, auto-growing pool of blocks over an upstream of chunks.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "pool/account.hpp"
#include "pool/arena.hpp"
#include "pool/deferred_list.hpp"
#include "pool/idle_limit.hpp"
#include "pool/shed_sizes.hpp"
#include "pool/snapshot.hpp"
#include "pool/upstream.hpp"

namespace corral::pool {

/// A call on the pool: who makes it, and when.
struct Caller {
  Tag tag;
  Time now{};
};

/// What a pool says of a pointer.
enum class Ownership : std::uint8_t {
  foreign,  ///< Outside every chunk.
  invalid,  ///< Inside a chunk, but not a block that the call can apply to.
  block,
};

/// A free that has begun. Exactly one of `cancel_free`, `finish_free`, `defer_free` and `hold` must follow.
struct Freeing {
  Ownership ownership = Ownership::foreign;
  bool direct = false;
  bool exported = false;
  Tag tag;
  Address address = 0;
  Bytes requested = 0;
  Block* block = nullptr;
};

class Pool {
 public:
  Pool(const Policy& policy, Account& account, Upstream& upstream);
  ~Pool();

  // Sizes must be above 0 and at most `largest_request`.

  /// A block from the chunks at hand, or 0.
  Address reuse(Bytes size, Caller caller);

  /// A block from a new chunk. Out of memory, it has room made and asks again for the least that will do.
  Grant grow(Bytes size, Caller caller);

  /// An upstream allocation of exactly `size` that is counted like a block, but is the caller's to release.
  Grant forward(Bytes size, Caller caller);

  /// Counts an allocation that the caller made, as `forward` would have.
  void adopt(Address address, Bytes size, Caller caller);

  Freeing begin_free(Address address);
  void cancel_free(const Freeing& freeing);

  /// The block can be reused at once. Returns whether `trim` now has work.
  bool finish_free(const Freeing& freeing, Caller caller);

  /// The block stays pending until a later mark is settled. Returns the bytes so deferred.
  Bytes defer_free(const Freeing& freeing, Caller caller);
  DeferredList::Mark mark_deferred() const;

  /// The GPU is done with the mark's blocks. Returns whether `trim` now has work.
  bool settle(DeferredList::Mark mark, Time now);

  /// After `reuse` has failed. Deferred blocks that are only ever settled a few at a time make each block pay for a
  /// look at the GPU: now and then, if it costs little memory, this says to grow instead.
  bool would_rather_grow(Bytes size);

  /// The block stays pending until `end_hold`.
  void hold(const Freeing& freeing, Caller caller);
  void end_hold(const Freeing& freeing, Time now);

  // Each of these releases idle chunks to the upstream and returns their bytes.

  /// Those above the idle limit, and spent ones.
  Bytes trim(Time now);
  /// Those unused for the policy's idle time.
  Bytes expire(Time now);
  /// The least recently used, until `size` bytes are gone.
  Bytes release(Bytes size, Time now);

  /// Whether `trim` or `expire` has work.
  bool has_unwanted(Time now) const;

  /// While memory is scarce, no idle chunk is kept and none is larger than its first block.
  void set_scarce(bool scarce);

  /// Forgets everything, because the upstream has taken it all back. From then on every pointer is foreign.
  void drop(Time now = {});

  /// Calls `visit(Block&)`, under the lock, on the live block that contains `address`.
  Ownership with_block(Address address, auto visit) {
    const std::lock_guard lock(account_.lock);
    const Chunk* chunk = arena_ ? arena_->chunk_at(address) : nullptr;
    if (chunk == nullptr) return Ownership::foreign;
    Block* block = arena_->block_at(*chunk, address);
    if (block == nullptr) return Ownership::invalid;
    visit(*block);
    return Ownership::block;
  }

  /// Shows every chunk, in address order. The lock is let go every few thousand blocks, so that a large pool does
  /// not stall its users: each chunk is then true of some moment, but not all of the same one.
  void walk(const std::function<void(const ChunkView&)>& visit) const;

  struct Slack {
    Bytes idle = 0;
    Bytes idle_limit = 0;
    bool has_pending = false;  ///< In any pool of the device.
    Bytes largest_free_block = 0;
  };
  Slack slack() const;

 private:
  Grant acquire(Bytes chunk_size, bool direct, Bytes size, Caller caller);
  Grant acquire_or_make_room(Bytes wanted, Bytes least, bool direct, Bytes size, Caller caller);
  Bytes release_while(Time now, const std::function<bool(const Chunk&)>& take);

  // These require the lock.
  Bytes next_chunk_size(Bytes block_size) const;
  Bytes excess_after(Bytes chunk_size, Bytes block_size) const;
  bool has_surplus() const;
  bool expired(const Chunk& chunk, Time now) const;
  void note_miss(Bytes chunk_size, Time now);
  void note_allocation(const Block& block, Time now);
  void note_free(Block& block, Caller caller);

  const Policy policy_;
  Account& account_;
  Upstream& upstream_;
  std::optional<Arena> arena_;
  IdleLimit idle_limit_;
  ShedSizes shed_sizes_;
  bool scarce_ = false;
  DeferredList deferred_;
  unsigned short_lists_ = 0;
};

}  // namespace corral::pool
