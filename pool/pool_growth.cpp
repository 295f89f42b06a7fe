// What a pool does on a miss: which chunk it asks for, and how much waste it risks.
#include <new>

#include "pool/pool.hpp"

namespace corral::pool {

Attempt Pool::grow(Bytes size, Caller caller) {
  std::unique_lock lock(account_.lock);
  if (!arena_) return acquire(lock, direct_order(size, caller.tag, true), caller.now);
  const Request request = request_for(size, caller.tag);
  note_miss(request, caller.now);
  const bool must_pool = policy_.defers_frees;
  const bool pooled = must_pool || has_earned_chunk(request);
  const Bytes least = pooled ? policy_.least_chunk_for(request.size) : driver_size(size);
  const bool has_idle = arena_->idle().oldest() != nullptr;
  // A look at the room is slow. On a full device nothing is kept, so there most misses go without.
  const bool is_known_full = room_ == 0 && ++misses_while_full_ % 32 != 0;
  const bool minds_room = !is_known_full && (pooled || (size > largest_small && has_idle));
  const Bytes wanted = pooled ? policy_.chunk_size_for(request.size, may_trap()) : least;
  lock.unlock();

  if (has_idle) make_way(request.size, wanted, caller.now);
  const Bytes room = minds_room ? upstream_.room() : 0;

  lock.lock();
  if (minds_room) note_room(less(room, least));
  account_.health.crowded += pooled && !must_pool && room_ == 0 ? 1 : 0;
  const bool is_kept = arena_ && (must_pool || (pooled && room_ > 0));
  return acquire(lock, is_kept ? pooled_order(size, caller.tag) : direct_order(size, caller.tag, false), caller.now);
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

Attempt Pool::place(Bytes size, Caller caller, const std::function<bool(Address&)>& make) {
  const Bytes pages = round_up(size, page);
  std::unique_lock lock(account_.lock);
  if (pages > account_.limit.left_beside(account_.statistics.reserved_bytes.all.current))
    return {{.error = out_of_memory}};
  account_.limit.promised += pages;
  lock.unlock();
  Address address = 0;
  const bool is_made = make(address);
  lock.lock();
  account_.limit.promised -= pages;
  if (!is_made) return {{.error = out_of_memory}};
  adopt_chunk(address, size, caller);
  return {{address}};
}

void Pool::adopt_chunk(Address address, Bytes size, Caller caller) {
  const Request request = request_for(size, caller.tag);
  if (request.size <= largest_small && policy_.may_share(request.size) && may_share_small() && !policy_.defers_frees)
    return add_chunk(address, {request, page, ChunkKind::small}, caller.now);
  const Bytes pages = round_up(size, page);
  add_chunk(address, {{size, pages, caller.tag}, pages, ChunkKind::whole}, caller.now);
  if (Block* block = arena_ ? arena_->block_around(address) : nullptr) block->exported = true;
}

void Pool::make_way(Bytes block_size, Bytes chunk_size, Time now) {
  if (policy_.release_waits) return;
  release_while(now, [&](const Chunk&) { return policy_.release_on_miss || may_reserve(block_size) < chunk_size; });
}

// A failure can take the driver milliseconds, so the same one is not asked for twice.
Attempt Pool::retry(Bytes size, Caller caller, const Attempt& failed) {
  std::unique_lock lock(account_.lock);
  if (failed.direct && account_.releases_ended == failed.releases) return failed;
  ++account_.statistics.num_alloc_retries;
  return acquire(lock, direct_order(size, caller.tag, failed.forwarded), caller.now);
}

void Pool::note_refusal() {
  const std::lock_guard lock(account_.lock);
  ++account_.statistics.num_ooms;
}

Attempt Pool::acquire(std::unique_lock<AccountLock>& lock, const Order& order, Time now) {
  Attempt attempt{{.error = out_of_memory}, order.kind == ChunkKind::direct, order.forwarded, account_.releases_ended};
  if (order.size > account_.limit.left_beside(account_.statistics.reserved_bytes.all.current)) return attempt;
  const Bytes trappable = order.request.trappable_in(order.kind, order.size);
  account_.limit.promised += order.size;
  account_.promised_trappable += trappable;
  lock.unlock();

  Grant& grant = attempt;
  grant = upstream_.acquire(attempt.direct ? order.request.requested : order.size, attempt.direct, order.request.tag);

  lock.lock();
  account_.limit.promised -= order.size;
  account_.promised_trappable -= trappable;
  if (grant.error != 0) return attempt;
  try {
    add_chunk(grant.address, order, now);
  } catch (const std::bad_alloc&) {
    // With no host memory to record it in, the chunk is simply the program's own allocation.
  }
  upstream_.counted();
  return attempt;
}

void Pool::add_chunk(Address address, const Order& order, Time now) {
  if (!arena_) return;
  if (order.kind != ChunkKind::direct) may_have_blocks_ = true;
  lowest_ = std::min(lowest_.load(), address);
  highest_ = std::max(highest_.load(), address + order.size);
  Chunk chunk{.address = address, .size = order.size, .kind = order.kind, .forwarded = order.forwarded};
  note_allocation(arena_->add_chunk(std::move(chunk), order.request), now);
  account_.health.forwarded += order.forwarded ? 1 : 0;
  if (order.kind != ChunkKind::direct && !policy_.max_idle && demand_.churn() > 0)
    account_.health.note_limit(now, idle_limit());
}

bool Pool::has_earned_chunk(const Request& request) const {
  // This many take no more room in shared chunks than in the driver's pages, and far less time and host memory.
  constexpr std::uint64_t many_small = 1024;
  if (request.size <= largest_small) {
    // One that cannot share a chunk would gain little from its own.
    if (!policy_.may_share(request.size) || !may_share_small()) return false;
    if (account_.statistics.allocation.of(SizeClass::small).current >= many_small) return true;
  }
  return request.size <= policy_.max_idle.value_or(policy_.unearned) ||
         (demand_.covers(request.size) && policy_.max_idle != Bytes{0});
}

Pool::Order Pool::direct_order(Bytes size, Tag tag, bool forwarded) const {
  if (size > policy_.largest_direct && !forwarded) return whole_order(size, tag);
  const Bytes counted = forwarded || policy_.exact() ? size : driver_size(size);
  return {.request = {size, counted, tag}, .size = counted, .forwarded = forwarded};
}

Pool::Order Pool::whole_order(Bytes size, Tag tag) const {
  const Bytes counted = policy_.exact() ? size : driver_size(size);
  return {{size, counted, tag}, counted, ChunkKind::whole};
}

Pool::Order Pool::pooled_order(Bytes size, Tag tag) const {
  const Request request = request_for(size, tag);
  if (request.size <= largest_small && !may_share_small()) return {request, request.size, ChunkKind::whole};
  // Holes cannot be released, so where they have used up the margin, the new chunk has room for fewer blocks.
  const Bytes wanted = std::min(may_trap(), may_reserve(request.size));
  return {request, policy_.chunk_size_for(request.size, wanted), arena_->kind_for(request.size)};
}

void Pool::note_miss(const Request& request, Time now) {
  demand_.pass_time(now);
  if (arena_->idle().oldest() != nullptr) demand_.note_miss(request.size);
  ++account_.health.misses;
  account_.health.largest_yet += request.size > largest_miss_ ? 1 : 0;
  largest_miss_ = std::max(largest_miss_, request.size);
}

// Waste is risked only on a loop's own memory, while the device has room, and until holes pile up.
[[gnu::noinline]] Bytes Pool::may_trap() const {
  const Bytes most_holes = std::min(margin_for(account_.most_allocated), 384 * MiB);
  const Bytes holes = account_.statistics.inactive_split_bytes.of(SizeClass::large).current;
  if (!demand_.earns_sharing() || holes > std::max(most_holes, policy_.max_split)) return 0;
  const Bytes bound = std::min(account_.max_waste, std::min(demand_.churn(), room_ / 2) + account_.trappable_in_small);
  return less(bound, account_.trappable());
}

// The pool's peak must stay near what the program has ever needed, the more so on a device that is filling.
Bytes Pool::may_reserve(Bytes block_size) const {
  const Statistics& statistics = account_.statistics;
  const Bytes needed = std::max(account_.most_allocated, statistics.allocated_bytes.all.current + block_size);
  const Bytes allowed = needed + margin_for(std::min(needed, 4 * room_));
  return less(allowed, statistics.reserved_bytes.all.current);
}

}  // namespace corral::pool
