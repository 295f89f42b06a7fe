// What a pool does on a miss: which chunk it asks for, and how much waste it risks.
#include <new>

#include "pool/pool.hpp"

namespace corral::pool {

Attempt Pool::grow(Bytes size, Caller caller) {
  std::unique_lock lock(account_.lock);
  if (!arena_) return acquire(lock, direct_order(size, caller.tag, true), caller.now);
  const Request request = request_for(size, caller.tag);
  const bool earned = note_miss(request, caller.now);
  const bool is_small = size <= largest_small;
  const bool must_pool = policy_.defers_frees;
  // A small block that cannot share a chunk would gain little from one of its own.
  const bool may_pool = !is_small || (policy_.may_share(request.size) && may_share_small());
  const bool pooled =
      must_pool || (may_pool && (earned || request.size <= policy_.max_idle || (is_small && pools_small())));
  const Bytes least = pooled ? policy_.least_chunk_for(request.size) : driver_size(size);
  const Bytes wanted = std::min(arena_->earned_bytes(), may_trap());  // Chunks double, as far as they may be shared.
  const bool has_idle = arena_->idle().oldest() != nullptr;
  // A look at the room is slow. On a full device nothing is kept, so there most misses go without.
  const bool is_known_full = room_ == 0 && ++misses_while_full_ % 32 != 0;
  const bool minds_room = !is_known_full && (pooled || (!is_small && (has_idle || arena_->earned_bytes() > 0)));
  lock.unlock();

  if (has_idle) make_way(request.size, pooled ? policy_.chunk_size_for(request.size, wanted) : least, caller.now);
  const Bytes room = minds_room ? upstream_.room() : 0;

  lock.lock();
  if (minds_room) note_room(room - std::min(room, least));
  account_.health.crowded += pooled && !must_pool && room_ == 0 ? 1 : 0;
  // Holes cannot be released. The new chunk then has room for fewer blocks.
  const Order order = arena_ && (must_pool || (pooled && room_ > 0))
                          ? pooled_order(size, caller.tag, earned, std::min(wanted, leeway(request.size)))
                          : direct_order(size, caller.tag, false);
  return acquire(lock, order, caller.now);
}

Attempt Pool::forward(Bytes size, Caller caller) {
  make_way(size, size, caller.now);
  std::unique_lock lock(account_.lock);
  return acquire(lock, direct_order(size, caller.tag, true), caller.now);
}

void Pool::adopt(Address address, Bytes size, Caller caller) {
  const std::lock_guard lock(account_.lock);
  add_chunk(address, direct_order(size, caller.tag, true), caller.now);
}

void Pool::make_way(Bytes block_size, Bytes chunk_size, Time now) {
  if (policy_.release_waits) return;
  release_while(now, [&](const Chunk&) { return policy_.release_on_miss || leeway(block_size) < chunk_size; });
}

// A failure can take the driver milliseconds, so the same one is not asked for twice.
Grant Pool::retry(Bytes size, Caller caller, const Attempt& failed) {
  std::unique_lock lock(account_.lock);
  Grant grant = failed;
  if (!failed.direct || account_.releases_ended != failed.releases) {
    ++account_.statistics.num_alloc_retries;
    grant = acquire(lock, direct_order(size, caller.tag, failed.forwarded), caller.now);
  }
  if (grant.error == out_of_memory) ++account_.statistics.num_ooms;
  return grant;
}

Attempt Pool::acquire(std::unique_lock<AccountLock>& lock, const Order& order, Time now) {
  Attempt attempt{{.error = out_of_memory}, order.kind == ChunkKind::direct, order.forwarded, account_.releases_ended};
  const Bytes committed = account_.statistics.reserved_bytes.all.current + account_.promised;
  if (committed + order.size > account_.limit) return attempt;
  const Bytes trappable = order.request.trappable_in(order.kind, order.size);
  account_.promised += order.size;
  account_.promised_trappable += trappable;
  lock.unlock();

  Grant& grant = attempt;
  grant = upstream_.acquire(attempt.direct ? order.request.requested : order.size, attempt.direct, order.request.tag);

  lock.lock();
  account_.promised -= order.size;
  account_.promised_trappable -= trappable;
  try {
    if (grant.error == 0) add_chunk(grant.address, order, now);
  } catch (const std::bad_alloc&) {
    // With no host memory to record it in, the chunk is simply the program's own allocation.
  }
  return attempt;
}

void Pool::add_chunk(Address address, const Order& order, Time now) {
  if (!arena_) return;
  if (order.kind != ChunkKind::direct) may_have_blocks_ = true;
  note_allocation(arena_->add_chunk({.address = address,
                                     .size = order.size,
                                     .kind = order.kind,
                                     .earned = order.earned,
                                     .forwarded = order.forwarded},
                                    order.request),
                  now);
  Health& health = account_.health;
  health.forwarded += order.forwarded ? 1 : 0;
  if (!order.earned || policy_.max_idle) return;
  note_room(room_);
  ++health.limit_rise_count;
  if (health.limit_rises.size() == Health::rises_kept) health.limit_rises.erase(health.limit_rises.begin());
  health.limit_rises.push_back({now, idle_limit()});
}

// So many take no more room in shared chunks than in the driver's pages, and far less time and host memory.
bool Pool::pools_small() const {
  constexpr std::uint64_t many = 1024;
  return policy_.pools_small || account_.statistics.allocation.of(SizeClass::small).current >= many;
}

bool Pool::would_rather_grow(Bytes size) {
  constexpr Bytes long_list = 16;
  constexpr unsigned looks_worth_a_chunk = 128;
  constexpr Bytes spare = 32 * MiB;

  const Bytes block_size = policy_.block_size(size);
  std::unique_lock lock(account_.lock);
  const Bytes deferred = deferred_.bytes();
  if (!arena_ || deferred < block_size || deferred >= std::min(long_list * block_size, spare)) return false;
  if (++short_lists_ % looks_worth_a_chunk != 0 || policy_.release_on_miss || idle_limit() < 2 * spare) return false;
  const Bytes chunk_size = policy_.least_chunk_for(block_size);
  if (deferred + chunk_size > block_size + spare) return false;
  const Bytes reserved = account_.statistics.reserved_bytes.all.current + chunk_size;
  if (reserved > std::min(account_.most_allocated + spare, account_.limit)) return false;
  lock.unlock();
  return upstream_.room() > chunk_size;
}

Pool::Order Pool::direct_order(Bytes size, Tag tag, bool forwarded) const {
  const Bytes counted = forwarded || policy_.exact() ? size : driver_size(size);
  return {.request = {size, counted, tag}, .size = counted, .forwarded = forwarded};
}

Pool::Order Pool::pooled_order(Bytes size, Tag tag, bool earned, Bytes wanted) const {
  const Request request = request_for(size, tag);
  if (request.size <= largest_small && !may_share_small()) return {request, request.size, ChunkKind::whole, earned};
  return {request, policy_.chunk_size_for(request.size, std::min(wanted, may_trap())), arena_->kind_for(request.size),
          earned};
}

/// Returns whether the new chunk is earned.
bool Pool::note_miss(const Request& request, Time now) {
  ++account_.health.misses;
  account_.health.largest_yet += request.size > largest_miss_ ? 1 : 0;
  largest_miss_ = std::max(largest_miss_, request.size);
  const Bytes least = policy_.least_chunk_for(request.size);
  const Bytes spare = leeway(request.size);
  const bool repeats = churn_.note_miss({least, policy_.loosest_fit(request.size),
                                         arena_->best_fit(request.size) != nullptr, spare - std::min(spare, least)},
                                        now);
  const bool shares = arena_->kind_for(request.size) == ChunkKind::large && may_trap() >= request.size;
  return (repeats || shares) && policy_.max_idle != Bytes{0};
}

// Waste is risked only on a loop's own memory, while the device has room, and until offcuts pile up.
[[gnu::noinline]] Bytes Pool::may_trap() const {
  constexpr Bytes most_offcuts = 256 * MiB;
  if (!churn_.earns_sharing() || arena_->offcuts() > std::max(most_offcuts, policy_.max_split)) return 0;
  const Bytes bound = std::min(account_.max_waste, std::min(churn_.swing(), room_ / 2) + account_.trappable_in_small);
  return bound - std::min(bound, account_.trappable());
}

// What may still be reserved: the pool's peak must stay near what the program has ever needed, the more so on a
// device that is filling.
Bytes Pool::leeway(Bytes block_size) const {
  const Statistics& statistics = account_.statistics;
  const Bytes needed = std::max(account_.most_allocated, statistics.allocated_bytes.all.current + block_size);
  const Bytes allowed = needed + std::min(needed / 16, room_ / 4) + 48 * MiB;
  return allowed - std::min(allowed, statistics.reserved_bytes.all.current);
}

}  // namespace corral::pool
