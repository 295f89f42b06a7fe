#include "pool/pool.hpp"

#include <new>

namespace corral::pool {

Pool::Pool(const Policy& policy, Account& account, Upstream& upstream)
    : policy_(policy),
      account_(account),
      upstream_(upstream),
      arena_(std::in_place, policy, account.statistics),
      idle_limit_(policy.max_idle, policy.idle_time) {}

Pool::~Pool() {
  const std::lock_guard lock(account_.lock);
  arena_.reset();
}

[[gnu::flatten]] Address Pool::reuse(Bytes size, Caller caller) {
  const std::lock_guard lock(account_.lock);
  const Block* block = arena_ ? arena_->take(size, caller.tag) : nullptr;
  if (block == nullptr) return 0;
  ++account_.health.hits;
  account_.health.large_hits += size > largest_small ? 1 : 0;
  account_.health.hit_bytes += size;
  note_allocation(*block, caller.now);
  return block->address;
}

Grant Pool::grow(Bytes size, Caller caller) {
  const Bytes block_size = policy_.block_size(size);
  const Bytes least = policy_.least_chunk_for(block_size);
  std::unique_lock lock(account_.lock);
  const Bytes wanted = arena_ ? next_chunk_size(block_size) : least;
  note_miss(wanted, caller.now);
  const Bytes idle = arena_ ? arena_->idle().bytes() : 0;
  const Bytes unwanted = policy_.release_on_miss ? idle : std::min(idle, excess_after(wanted, block_size));
  lock.unlock();

  if (unwanted > 0) upstream_.shed(unwanted);
  const bool scarce = upstream_.scarce_after(wanted);

  lock.lock();
  scarce_ = scarce;
  // Holes cannot be shed, nor can anything while the GPU is busy. The new chunk then has room for fewer blocks.
  const Bytes cut = std::min(round_up(excess_after(wanted, block_size), least), wanted - least);
  lock.unlock();
  return acquire_or_make_room(scarce ? least : wanted - cut, least, false, size, caller);
}

Grant Pool::forward(Bytes size, Caller caller) { return acquire_or_make_room(size, size, true, size, caller); }

void Pool::adopt(Address address, Bytes size, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return;
  ++account_.health.forwarded;
  note_allocation(arena_->add_chunk(address, size, true, size, caller.tag), caller.now);
}

Grant Pool::acquire_or_make_room(Bytes wanted, Bytes least, bool direct, Bytes size, Caller caller) {
  Grant grant = acquire(wanted, direct, size, caller);
  if (grant.error != out_of_memory) return grant;

  upstream_.make_room();
  grant = acquire(least, direct, size, caller);
  const std::lock_guard lock(account_.lock);
  ++account_.statistics.num_alloc_retries;
  if (grant.error == out_of_memory) ++account_.statistics.num_ooms;
  return grant;
}

Grant Pool::acquire(Bytes chunk_size, bool direct, Bytes size, Caller caller) {
  std::unique_lock lock(account_.lock);
  const Bytes committed = account_.statistics.reserved_bytes.all.current + account_.promised;
  if (committed + chunk_size > account_.limit) return {.error = out_of_memory};
  account_.promised += chunk_size;
  lock.unlock();

  const Grant grant = upstream_.acquire(chunk_size);

  lock.lock();
  account_.promised -= chunk_size;
  if (grant.error != 0 || !arena_) return grant;
  try {
    note_allocation(arena_->add_chunk(grant.address, chunk_size, direct, size, caller.tag), caller.now);
    if (direct) ++account_.health.forwarded;
  } catch (const std::bad_alloc&) {
    // With no host memory to record it in, the chunk is simply the program's own allocation.
  }
  return grant;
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
  if (arena_) arena_->cancel_free(*freeing.block);
}

[[gnu::flatten]] bool Pool::finish_free(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return false;
  note_free(*freeing.block, caller);
  arena_->make_free(*freeing.block, caller.now);
  account_.note_levels(caller.now);
  return has_surplus();
}

[[gnu::flatten]] Bytes Pool::defer_free(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return 0;
  note_free(*freeing.block, caller);
  account_.note_levels(caller.now);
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
  return has_surplus();
}

bool Pool::would_rather_grow(Bytes size) {
  constexpr Bytes long_list = 16;
  constexpr unsigned looks_worth_a_chunk = 128;
  constexpr Bytes spare = 32 * MiB;

  const Bytes block_size = policy_.block_size(size);
  std::unique_lock lock(account_.lock);
  const Bytes deferred = deferred_.bytes();
  if (!arena_ || deferred < block_size || deferred >= std::min(long_list * block_size, spare)) return false;
  if (++short_lists_ % looks_worth_a_chunk != 0 || policy_.release_on_miss || idle_limit_.bytes() < 2 * spare)
    return false;
  const Bytes chunk_size = next_chunk_size(block_size);
  if (deferred + chunk_size > block_size + spare) return false;
  const Bytes reserved = account_.statistics.reserved_bytes.all.current + chunk_size;
  if (reserved > std::min(account_.most_allocated + spare, account_.limit)) return false;
  lock.unlock();
  return !upstream_.scarce_after(chunk_size);
}

void Pool::hold(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return;
  note_free(*freeing.block, caller);
  account_.note_levels(caller.now);
}

void Pool::end_hold(const Freeing& freeing, Time now) {
  const std::lock_guard lock(account_.lock);
  if (arena_) arena_->make_free(*freeing.block, now);
}

Bytes Pool::trim(Time now) {
  return release_while(now, [&](const Chunk& chunk) {
    if (!has_surplus()) return false;
    if (!chunk.spent) idle_limit_.note_eviction(chunk.size, now);
    return true;
  });
}

Bytes Pool::expire(Time now) {
  return release_while(now, [&](const Chunk& chunk) {
    if (!expired(chunk, now)) return false;
    idle_limit_.note_expiry(chunk.size);
    return true;
  });
}

Bytes Pool::release(Bytes size, Time now) {
  return release_while(now, [&](const Chunk& chunk) {
    if (size == 0) return false;
    size -= std::min(size, chunk.size);
    shed_sizes_.note_shed(chunk.size);
    return true;
  });
}

Bytes Pool::release_while(Time now, const std::function<bool(const Chunk&)>& take) {
  for (Bytes released = 0;;) {
    std::unique_lock lock(account_.lock);
    Chunk* chunk = arena_ ? arena_->idle().oldest() : nullptr;
    if (chunk == nullptr || !take(*chunk)) return released;
    const Address address = chunk->address;
    released += chunk->size;
    arena_->remove_chunk(*chunk);
    ++account_.health.evictions;
    account_.note_levels(now);
    lock.unlock();
    upstream_.release(address);
  }
}

bool Pool::has_unwanted(Time now) const {
  const std::lock_guard lock(account_.lock);
  const Chunk* oldest = arena_ ? arena_->idle().oldest() : nullptr;
  return oldest != nullptr && (has_surplus() || expired(*oldest, now));
}

void Pool::set_scarce(bool scarce) {
  const std::lock_guard lock(account_.lock);
  scarce_ = scarce;
}

void Pool::drop(Time now) {
  const std::lock_guard lock(account_.lock);
  arena_.reset();
  deferred_ = {};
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
  const Statistics& statistics = account_.statistics;
  return {arena_->idle().bytes(), idle_limit_.bytes(),
          statistics.active.all.current > statistics.allocation.all.current, arena_->largest_free_block()};
}

// Chunks double, but spare ones must not speed that up.
Bytes Pool::next_chunk_size(Bytes block_size) const {
  return policy_.chunk_size_for(block_size, std::min(arena_->shared_bytes(), account_.most_allocated));
}

// Growth must not push the pool's peak far above what the program has ever needed. A loop gets more leeway,
// since it would otherwise go to the upstream for ever.
Bytes Pool::excess_after(Bytes chunk_size, Bytes block_size) const {
  const Statistics& statistics = account_.statistics;
  const Bytes needed = std::max(account_.most_allocated, statistics.allocated_bytes.all.current + block_size);
  const Bytes allowed = needed + needed / (shed_sizes_.in_loop() ? 10 : 20) + 48 * MiB;
  const Bytes reserved = statistics.reserved_bytes.all.current + chunk_size;
  return reserved - std::min(reserved, allowed);
}

bool Pool::has_surplus() const {
  const IdleChunks& idle = arena_->idle();
  return idle.oldest() != nullptr && (idle.bytes() > idle_limit_.bytes() || scarce_ || idle.oldest()->spent);
}

bool Pool::expired(const Chunk& chunk, Time now) const { return now - chunk.idle_since >= policy_.idle_time; }

void Pool::note_miss(Bytes chunk_size, Time now) {
  Health& health = account_.health;
  ++health.misses;
  shed_sizes_.note_miss(chunk_size);
  const Bytes before = idle_limit_.bytes();
  idle_limit_.note_miss(chunk_size, now, 2 * account_.most_allocated + IdleLimit::floor);
  if (idle_limit_.bytes() == before) return;
  ++health.limit_rise_count;
  if (health.limit_rises.size() == Health::rises_kept) health.limit_rises.erase(health.limit_rises.begin());
  health.limit_rises.push_back({now, idle_limit_.bytes()});
}

void Pool::note_allocation(const Block& block, Time now) {
  account_.most_allocated = std::max(account_.most_allocated, account_.statistics.allocated_bytes.all.current);
  account_.recent_calls.note({now, block.address, block.requested, block.tag.thread, false});
  account_.note_levels(now);
}

void Pool::note_free(Block& block, Caller caller) {
  if (block.chunk->kind != ChunkKind::direct) ++account_.health.puts;
  account_.recent_calls.note({caller.now, block.address, block.requested, caller.tag.thread, true});
  arena_->make_pending(block);
}

}  // namespace corral::pool
