#include "pool/pool.hpp"

#include <new>

namespace corral::pool {

Pool::Pool(const Policy& policy, Account& account, Upstream& upstream)
    : policy_(policy),
      account_(account),
      upstream_(upstream),
      arena_(std::in_place, policy, account),
      churn_(std::max<Time>(policy.idle_time, std::chrono::seconds(5))) {}

Pool::~Pool() {
  const std::lock_guard lock(account_.lock);
  arena_.reset();
}

Address Pool::reuse(Bytes size, Caller caller) {
  const std::lock_guard lock(account_.lock.spin);
  Repeats& repeats = account_.lock.repeats;
  if (!repeats.freed || repeats.pool != this || repeats.requested != size || repeats.caller.now != caller.now ||
      repeats.caller.tag.thread != caller.tag.thread || repeats.caller.tag.stack != caller.tag.stack)
    return take_best_fit(size, caller);
  repeats.freed = false;
  ++repeats.rounds;
  account_.sites.progress->advance();
  return repeats.address;
}

[[gnu::noinline, gnu::flatten]] Address Pool::take_best_fit(Bytes size, Caller caller) {
  account_.lock.catch_up();
  const Request request = request_for(size, caller.tag);
  Block* free = arena_ ? arena_->best_fit(request.size) : nullptr;
  if (free == nullptr || (size > largest_small && free->size > request.size && !may_use(*free->chunk, request)))
    return 0;
  Block& block = arena_->take(*free, request);
  note_hits(size, 1);
  note_allocation(block, caller.now);
  if (account_.listener == nullptr) account_.lock.repeats = {this, &block, block.address, size, caller};
  return block.address;
}

bool Pool::is_reusable(Address address) {
  account_.lock.catch_up();
  const Block* block = arena_ ? arena_->live_block(address) : nullptr;
  return block != nullptr && block->chunk->kind != ChunkKind::direct && block->exported == Export::none;
}

[[gnu::noinline, gnu::flatten]] Pool::Freed Pool::free_block(Address address, Caller caller) {
  Block& block = *arena_->begin_free(address);
  const Bytes requested = block.requested;
  note_free(block, caller);
  arena_->make_free(block, caller.now);
  return {requested, has_unwanted(caller.now)};
}

[[gnu::noinline, gnu::flatten]] void AccountLock::book() {
  repeats.pool->book(repeats);
  repeats.rounds = 0;
  repeats.freed = false;
}

void Pool::book(const Repeats& repeats) {
  Block& block = *repeats.block;
  const Caller caller = repeats.caller;
  if (repeats.rounds > 0) {
    arena_->renew(block, repeats.rounds);
    note_hits(block.requested, repeats.rounds);
    account_.health.puts += repeats.rounds;
  }
  // Further rounds would change neither of these.
  for (auto left = std::min<std::uint64_t>(repeats.rounds, RecentCalls::capacity / 2); left > 0; --left) {
    for (const bool is_free : {true, false})
      account_.recent_calls.note({caller.now, block.address, block.requested, block.tag, is_free});
    if (block.requested <= largest_small) continue;
    churn_.note_free(block.size, caller.now);
    churn_.note_allocation(block.size);
  }
  if (!repeats.freed) return;
  arena_->begin_free(block.address);
  note_free(block, caller);
  arena_->make_free(block, caller.now);
}

void Pool::note_hits(Bytes size, std::uint64_t count) {
  account_.health.hits += count;
  account_.health.large_hits += size > largest_small ? count : 0;
  account_.health.hit_bytes += size * count;
}

Attempt Pool::grow(Bytes size, Caller caller) {
  std::unique_lock lock(account_.lock);
  if (!arena_) return acquire(lock, direct_order(size, caller.tag, true), caller.now);
  const Request request = request_for(size, caller.tag);
  const bool earned = note_miss(request, caller.now);
  const bool must_pool =
      policy_.defers_frees || (!policy_.earns_all && arena_->kind_for(request.size) == ChunkKind::small);
  const bool pooled = must_pool || earned || request.size <= policy_.max_idle;
  const Bytes least = pooled ? policy_.least_chunk_for(request.size) : driver_size(size);
  const Bytes wanted = std::min(arena_->earned_bytes(), may_trap());  // Chunks double, as far as they may be shared.
  const bool has_idle = arena_->idle().oldest() != nullptr;
  // A look at the room is slow. On a full device nothing is kept, so there most misses go without.
  const bool is_known_full = room_ == 0 && ++misses_while_full_ % 32 != 0;
  const bool minds_room = !is_known_full && (pooled || has_idle || arena_->earned_bytes() > 0);
  lock.unlock();

  if (has_idle) make_way(request.size, pooled ? policy_.chunk_size_for(request.size, wanted) : least, caller.now);
  const Bytes room = minds_room ? upstream_.room() : 0;

  lock.lock();
  if (minds_room) note_room(room - std::min(room, least));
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

[[gnu::flatten]] Freeing Pool::begin_free(Address address) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return {};
  Block* block = arena_->begin_free(address);
  if (block == nullptr) return {.ownership = arena_->chunk_at(address) ? Ownership::invalid : Ownership::foreign};
  return {.ownership = Ownership::block,
          .direct = block->chunk->kind == ChunkKind::direct,
          .exported = block->exported != Export::none,
          .tag = block->tag,
          .address = address,
          .requested = block->requested,
          .block = block};
}

void Pool::cancel_free(const Freeing& freeing) {
  const std::lock_guard lock(account_.lock);
  if (arena_) arena_->make_live(*freeing.block);
}

void Pool::withhold(const Freeing& freeing) {
  const std::lock_guard lock(account_.lock);
  if (arena_) freeing.block->exported = Export::as_chunk;
}

[[gnu::flatten]] bool Pool::finish_free(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return false;
  note_free(*freeing.block, caller);
  arena_->make_free(*freeing.block, caller.now);
  if (freeing.direct) account_.note_levels(caller.now);
  return has_unwanted(caller.now);
}

[[gnu::flatten]] Bytes Pool::defer_free(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return 0;
  note_free(*freeing.block, caller);
  deferred_.add(*freeing.block);
  return deferred_.bytes();
}

DeferredList::Mark Pool::mark_deferred() const {
  const std::lock_guard lock(account_.lock);
  return deferred_.mark();
}

[[gnu::flatten]] bool Pool::settle(DeferredList::Mark mark, Time now) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return false;
  deferred_.remove(mark, [&](Block& block) { arena_->make_free(block, now); });
  return has_unwanted(now);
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

void Pool::begin_async_free(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (arena_) note_free(*freeing.block, caller);
}

void Pool::finish_async_free(const Freeing& freeing, Time now) {
  const std::lock_guard lock(account_.lock);
  if (arena_) arena_->make_free(*freeing.block, now);
}

[[gnu::noinline]] void Pool::trim(Time now) {
  release_while(now, [&](const Chunk& oldest) { return is_surplus(oldest) || is_overdue(oldest, now); });
}

bool Pool::review(Time now) {
  std::unique_lock lock(account_.lock);
  if (!arena_) return false;
  const Bytes may_turn_idle = policy_.release_waits ? arena_->earned_bytes() : 0;
  if (arena_->idle().bytes() == 0 && account_.trappable() == 0 && may_turn_idle == 0) return false;
  lock.unlock();
  const Bytes room = upstream_.room();
  lock.lock();
  note_room(room);
  const Chunk* oldest = arena_ ? arena_->idle().oldest() : nullptr;
  return oldest != nullptr && (is_surplus(*oldest) || is_overdue(*oldest, now));
}

void Pool::release_idle(Time now) {
  release_while(now, [](const Chunk&) { return true; });
}

// A few at a time, so that no caller waits long for the lock.
void Pool::release_while(Time now, const std::function<bool(const Chunk&)>& unwanted) {
  std::array<Address, 32> batch{};
  for (std::size_t count = batch.size(); count == batch.size();) {
    Bytes bytes = 0;
    std::unique_lock lock(account_.lock);
    for (count = 0; count < batch.size(); ++count) {
      Chunk* chunk = arena_ ? arena_->idle().oldest() : nullptr;
      if (chunk == nullptr || !unwanted(*chunk)) break;
      batch[count] = chunk->address;
      bytes += chunk->size;
      churn_.note_release(chunk->size, now);
      arena_->remove_chunk(*chunk);
      note_room(room_);
    }
    if (count == 0) return;
    account_.health.evictions += count;
    account_.note_levels(now);
    ++account_.releases_begun;
    lock.unlock();
    upstream_.release({batch.data(), count}, bytes);
    ++account_.releases_ended;
  }
}

void Pool::drop(Time now) {
  const std::lock_guard lock(account_.lock);
  arena_.reset();
  deferred_ = {};
  churn_ = Churn({});
  account_.note_levels(now);
}

void Pool::walk(const std::function<void(const ChunkView&)>& visit) const {
  constexpr std::size_t blocks_at_a_time = 4096;
  std::vector<ChunkView> views;
  for (Address from = 0;; from = views.back().address + 1) {
    views.clear();
    {
      const std::lock_guard lock(account_.lock);
      if (!arena_) return;
      std::size_t copied = 0;
      const Arena::Chunks& chunks = arena_->chunks();
      for (auto entry = chunks.lower_bound(from); entry != chunks.end() && copied < blocks_at_a_time; ++entry) {
        copied += views.emplace_back(view_of(entry->second)).blocks.size();
      }
    }
    if (views.empty()) return;
    for (const ChunkView& view : views) visit(view);
  }
}

Pool::Slack Pool::slack() const {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return {};
  return {arena_->idle().bytes(), idle_limit(), arena_->largest_free_block()};
}

Request Pool::request_for(Bytes size, Tag tag) const {
  return {size, policy_.roundup_divisions == 0 ? policy_.block_size(size) : rounded_within_bound(size), tag};
}

// Rounding is waste too.
[[gnu::noinline]] Bytes Pool::rounded_within_bound(Bytes size) const {
  const Request rounded{size, policy_.block_size(size)};
  const bool allowed =
      account_.trappable() + rounded.trappable_in(ChunkKind::whole, rounded.size) <= account_.max_waste;
  return allowed || policy_.exact() ? rounded.size : driver_size(size);
}

Pool::Order Pool::direct_order(Bytes size, Tag tag, bool forwarded) const {
  const Bytes counted = forwarded || policy_.exact() ? size : driver_size(size);
  return {.request = {size, counted, tag}, .size = counted, .forwarded = forwarded};
}

Pool::Order Pool::pooled_order(Bytes size, Tag tag, bool earned, Bytes wanted) const {
  const Request request = request_for(size, tag);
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

// A chunk that is in use has been charged for its worst case already.
bool Pool::may_use(const Chunk& chunk, const Request& request) const {
  return chunk.active > 0 || request.trappable_in(chunk.kind, chunk.size) <= may_trap();
}

// Waste is risked only on a loop's own memory, while the device has room, and until offcuts pile up.
[[gnu::noinline]] Bytes Pool::may_trap() const {
  constexpr Bytes most_offcuts = 256 * MiB;
  if (!churn_.earns_sharing() || arena_->offcuts() > std::max(most_offcuts, policy_.max_split)) return 0;
  const Bytes bound = std::min({account_.max_waste, churn_.swing(), room_ / 2});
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

bool Pool::is_surplus(const Chunk& oldest) const { return oldest.was_exported || arena_->idle().bytes() > idle_kept_; }

// An upstream that waits could release nothing before the pool grew, so that is made up for here.
bool Pool::is_overdue(const Chunk& oldest, Time now) const {
  return now - oldest.idle_since >= policy_.idle_time || (policy_.release_waits && leeway(0) == 0);
}

bool Pool::has_unwanted(Time now) const {
  const Chunk* oldest = arena_->idle().oldest();
  return oldest != nullptr && (is_surplus(*oldest) || (policy_.release_waits && is_overdue(*oldest, now)));
}

void Pool::note_room(Bytes room) {
  room_ = room;
  idle_kept_ = room > 0 && arena_ ? idle_limit() : 0;
  if (policy_.release_waits) idle_kept_ = std::min(idle_kept_, room / 4);
}

void Pool::note_allocation(const Block& block, Time now) {
  if (block.requested > largest_small) churn_.note_allocation(block.size);
  const Bytes allocated = account_.statistics.allocated_bytes.all.current;
  if (allocated > account_.most_allocated) account_.most_allocated = allocated;
  account_.note({now, block.address, block.requested, block.tag}, block.chunk->size_class);
  assert(account_.trappable() <= account_.max_waste && account_.statistics.adds_up());
}

[[gnu::noinline]] void Pool::note_unearned_free(const Block& block, Time now) {
  ++account_.health.puts;
  ++account_.health.evictions;
  churn_.note_release(policy_.least_chunk_for(policy_.block_size(block.requested)), now);
}

void Pool::note_free(Block& block, Caller caller) {
  if (block.requested > largest_small) churn_.note_free(block.size, caller.now);
  if (block.chunk->kind != ChunkKind::direct) [[likely]] {
    ++account_.health.puts;
  } else if (!block.chunk->forwarded) {
    note_unearned_free(block, caller.now);
  }
  account_.note({caller.now, block.address, block.requested, {caller.tag.thread, block.tag.stack}, true},
                block.chunk->size_class);
  arena_->make_pending(block);
}

}  // namespace corral::pool
