// A thread-safe, auto-growing pool of blocks over an upstream of chunks.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "pool/account.hpp"
#include "pool/arena.hpp"
#include "pool/deferred_list.hpp"
#include "pool/demand.hpp"
#include "pool/snapshot.hpp"
#include "pool/upstream.hpp"

namespace corral::pool {

/// What a pool says of a pointer.
enum class Ownership : std::uint8_t {
  foreign,  ///< Outside every chunk.
  invalid,  ///< Inside a chunk, but not a block that the call can apply to.
  block,
};

/// A free that has begun. Exactly one of `cancel_free`, `finish_free`, `defer_free` and `begin_async_free` must follow.
struct Freeing {
  Ownership ownership = Ownership::foreign;
  bool direct = false;
  bool exported = false;
  unsigned life = 0;
  Tag tag;
  Address address = 0;
  Bytes requested = 0;
  Block* block = nullptr;
};

/// How an allocation from the upstream went, for `retry`.
struct Attempt : Grant {
  bool direct = false;
  bool forwarded = false;
  std::uint64_t releases = 0;
};

class Pool {
 public:
  Pool(const Policy& policy, Account& account, Upstream& upstream);
  ~Pool();

  // Sizes must be above 0 and at most `largest_request`.

  /// A block from the chunks at hand, or 0.
  Address reuse(Bytes size, Caller caller);

  /// A block from a new chunk. Unless demand has earned more, that is a direct one, which is the caller's to release.
  Attempt grow(Bytes size, Caller caller);

  /// An upstream allocation of exactly `size` that is counted like a block, but is the caller's to release.
  Attempt forward(Bytes size, Caller caller);

  /// After an attempt has run out of memory, and room has been made: asks for just the size, as a direct chunk.
  Attempt retry(Bytes size, Caller caller, const Attempt& failed);

  /// No more room could be made.
  void note_refusal();

  /// Counts an allocation that the caller made, as `forward` would have.
  void adopt(Address address, Bytes size, Caller caller);

  /// Has `make` get whole pages for one block, if the limit allows. They go back to the upstream like any others.
  Attempt place(Bytes size, Caller caller, const std::function<bool(Address&)>& make);

  struct Freed {
    Bytes requested = 0;   ///< 0 if nothing was done.
    bool surplus = false;  ///< Whether `trim` now has work.
    Bytes deferred = 0;    ///< Of all blocks, if this one was.
  };
  /// A whole free of a block that the pool can reuse, if `clearance()` then gives one. That is called under the lock.
  Freed free_at_once(Address address, Caller caller, auto clearance) {
    const std::lock_guard lock(account_.lock);
    Block* block = arena_ ? arena_->begin_free(address) : nullptr;
    if (block == nullptr) return {};
    const Clearance given = block->chunk->kind != ChunkKind::direct && !block->exported ? clearance() : Clearance::none;
    if (given == Clearance::at_once) return free_block(*block, caller);
    if (given == Clearance::deferred) return {block->requested, false, defer_block(*block, caller)};
    arena_->make_live(*block);
    return {};
  }

  /// Most pointers of the driver's own pools are told apart without the lock.
  Freeing begin_free(Address address) {
    const bool is_near =
        address >= lowest_.load(std::memory_order_relaxed) && address < highest_.load(std::memory_order_relaxed);
    return is_near ? look_up_for_free(address) : Freeing{};
  }
  void cancel_free(const Freeing& freeing);

  /// Before the free is finished: the block is not to be reused, and its chunk goes back as soon as it is idle.
  void withhold(const Freeing& freeing);

  /// The block can be reused at once. Returns whether `trim` now has work.
  bool finish_free(const Freeing& freeing, Caller caller);

  /// The block stays pending until a later mark is settled. Returns the bytes so deferred.
  Bytes defer_free(const Freeing& freeing, Caller caller);
  DeferredList::Mark mark_deferred() const;

  /// The GPU is done with the mark's blocks. Returns whether `trim` now has work.
  bool settle(DeferredList::Mark mark, Time now);

  /// The block stays pending until `finish_async_free`.
  void begin_async_free(const Freeing& freeing, Caller caller);
  void finish_async_free(const Freeing& freeing, Time now);

  /// Releases the idle chunks that are retired, are above the idle limit or have lain unused for the idle time; and
  /// all of them while the upstream has no room.
  void trim(Time now);

  /// For a timer: looks at the upstream's room, and says whether `trim` has work.
  bool review(Time now);

  /// Releases every idle chunk.
  void release_idle(Time now);

  /// From now on, no new block shares a chunk. An exported block is withheld when it is freed, so a program that goes
  /// on exporting would fill every shared chunk with those.
  void stop_sharing();
  bool shares() const;

  /// Forgets everything, because the upstream has taken it all back. From then on every pointer is foreign, and frees
  /// that are under way have no effect.
  void drop(Time now = {});

  /// After `drop`: serves again.
  void reopen();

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

  /// Who asked for the live block that contains `address`.
  std::optional<Event> allocation_at(Address address) const;
  void retag(Address address, std::uint32_t stack);

  /// Shows every chunk, in address order. The lock is let go every few thousand blocks, so that a large pool does
  /// not stall its users: each chunk is then true of some moment, but not all of the same one.
  void walk(const std::function<void(const ChunkView&)>& visit) const;

  struct Slack {
    Bytes idle = 0;
    Bytes idle_limit = 0;
    Bytes largest_free_block = 0;
  };
  Slack slack() const;

  /// False while `with_block` would find nothing. It takes no lock.
  bool may_have_blocks() const { return may_have_blocks_.load(std::memory_order_relaxed); }

 private:
  /// A chunk to ask the upstream for, and the block that it is for.
  struct Order {
    Request request;
    Bytes size = 0;
    ChunkKind kind = ChunkKind::direct;
    bool forwarded = false;
  };

  void make_way(Bytes block_size, Bytes chunk_size, Time now);
  Attempt acquire(std::unique_lock<AccountLock>& lock, const Order& order, Time now);
  void add_chunk(Address address, const Order& order, Time now);
  void adopt_chunk(Address address, Bytes size, Caller caller);
  void release_while(Time now, const std::function<bool(const Chunk&)>& unwanted);

  // These require the lock.
  bool holds(const Freeing& freeing) const { return freeing.life == life_.load(std::memory_order_relaxed); }
  Freed free_block(Block& block, Caller caller);
  Bytes defer_block(Block& block, Caller caller);
  Bytes demanded_by(const Block& block) const;
  Request request_for(Bytes size, Tag tag) const;
  Bytes rounded_within_bound(Bytes size) const;
  Order direct_order(Bytes size, Tag tag, bool forwarded) const;
  Order whole_order(Bytes size, Tag tag) const;
  Order pooled_order(Bytes size, Tag tag) const;
  bool has_earned_chunk(const Request& request) const;
  bool may_share_small() const;
  void note_miss(const Request& request, Time now);
  bool may_use(const Chunk& chunk, const Request& request) const;
  Bytes may_trap() const;
  Bytes may_reserve(Bytes block_size) const;
  Bytes idle_limit() const { return policy_.max_idle ? *policy_.max_idle : policy_.unearned + demand_.worth_keeping(); }
  bool is_surplus(const Chunk& oldest);
  bool is_overdue(const Chunk& oldest, Time now) const;
  bool has_unwanted(Time now);
  void note_allocation(Block& block, Time now);
  Freeing look_up_for_free(Address address);
  void note_room(Bytes room);
  void note_free(Block& block, Caller caller);

  Policy policy_;
  Account& account_;
  Upstream& upstream_;
  std::optional<Arena> arena_;
  std::atomic<unsigned> life_{0};  // How often it has been dropped.
  Demand demand_{policy_.idle_time};
  Bytes room_ = largest_request;       // The upstream's, at the last look.
  Bytes most_idle_ = largest_request;  // What that allows.
  Bytes may_idle_ = 0;                 // The same within the idle limit, as last worked out.
  DeferredList deferred_;
  unsigned misses_while_full_ = 0;
  Bytes largest_miss_ = 0;
  std::atomic<bool> may_have_blocks_{policy_.pads_direct};
  std::atomic<Address> lowest_{~Address{0}}, highest_{0};  // Every chunk so far has lain between these.
};

}  // namespace corral::pool
