#include "pool/pool.hpp"

namespace corral::pool {

Pool::Pool(const Policy& policy, Account& account, Upstream& upstream)
    : policy_(policy), account_(account), upstream_(upstream), arena_(std::in_place, policy_, account) {}

Pool::~Pool() {
  const std::lock_guard lock(account_.lock);
  arena_.reset();
}

Address Pool::reuse(Bytes size, Caller caller) {
  const std::lock_guard lock(account_.lock);
  const Request request = request_for(size, caller.tag);
  Block* free = arena_ ? arena_->best_fit(request.size) : nullptr;
  if (free == nullptr || (free->size > request.size && !may_use(*free->chunk, request))) return 0;
  Block& block = arena_->take(*free, request);
  ++account_.health.hits;
  account_.health.large_hits += size > largest_small ? 1 : 0;
  account_.health.hit_bytes += size;
  note_allocation(block, caller.now);
  return block.address;
}

Pool::Freed Pool::free_block(Block& block, Caller caller) {
  const Bytes requested = block.requested;
  note_free(block, caller);
  arena_->make_free(block, caller.now);
  return {requested, has_unwanted(caller.now)};
}

[[gnu::flatten]] Freeing Pool::look_up_for_free(Address address) {
  const std::lock_guard lock(account_.lock);
  if (!arena_) return {};
  Block* block = arena_->begin_free(address);
  if (block == nullptr) return {.ownership = arena_->chunk_at(address) ? Ownership::invalid : Ownership::foreign};
  return {.ownership = Ownership::block,
          .direct = block->chunk->kind == ChunkKind::direct,
          .exported = block->exported,
          .life = life_.load(std::memory_order_relaxed),
          .tag = block->tag,
          .address = address,
          .requested = block->requested,
          .block = block};
}

void Pool::cancel_free(const Freeing& freeing) {
  const std::lock_guard lock(account_.lock);
  if (holds(freeing)) arena_->make_live(*freeing.block);
}

void Pool::withhold(const Freeing& freeing) {
  const std::lock_guard lock(account_.lock);
  if (holds(freeing)) freeing.block->exported = true;
}

[[gnu::flatten]] bool Pool::finish_free(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (!holds(freeing)) return false;
  const bool surplus = free_block(*freeing.block, caller).surplus;
  if (freeing.direct) account_.note_levels(caller.now);
  return surplus;
}

[[gnu::flatten]] Bytes Pool::defer_free(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  return holds(freeing) ? defer_block(*freeing.block, caller) : 0;
}

[[gnu::noinline, gnu::flatten]] Bytes Pool::defer_block(Block& block, Caller caller) {
  note_free(block, caller);
  deferred_.add(block);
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

void Pool::begin_async_free(const Freeing& freeing, Caller caller) {
  const std::lock_guard lock(account_.lock);
  if (holds(freeing)) note_free(*freeing.block, caller);
}

void Pool::finish_async_free(const Freeing& freeing, Time now) {
  const std::lock_guard lock(account_.lock);
  if (holds(freeing)) arena_->make_free(*freeing.block, now);
}

void Pool::stop_sharing() {
  const std::lock_guard lock(account_.lock);
  if (std::exchange(policy_.shares, false) && arena_) arena_->retire_shared();
}

bool Pool::shares() const {
  const std::lock_guard lock(account_.lock);
  return policy_.shares;
}

void Pool::reopen() {
  const std::lock_guard lock(account_.lock);
  if (arena_) return;
  arena_.emplace(policy_, account_);
  note_room(largest_request);
}

void Pool::drop(Time now) {
  const std::lock_guard lock(account_.lock);
  arena_.reset();
  ++life_;
  deferred_ = {};
  demand_ = Demand(policy_.idle_time);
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

// A chunk that is in use has been charged for its worst case already.
bool Pool::may_use(const Chunk& chunk, const Request& request) const {
  if (chunk.active > 0) return true;
  return chunk.kind == ChunkKind::small ? may_share_small()
                                        : request.trappable_in(chunk.kind, chunk.size) <= may_trap();
}

// Half of the bound is left to large blocks, for which sharing saves far more.
bool Pool::may_share_small() const {
  return account_.trappable() + page <= account_.max_waste && account_.trappable_in_small < account_.max_waste / 2;
}

/// What it takes in a chunk of the pool's, or would.
Bytes Pool::demanded_by(const Block& block) const {
  if (block.chunk->kind != ChunkKind::direct) [[likely]] {
    return block.size;
  }
  return policy_.block_size(block.requested);
}

void Pool::note_allocation(Block& block, Time now) {
  demand_.note_allocation(demanded_by(block));
  const Bytes allocated = account_.statistics.allocated_bytes.all.current;
  if (allocated > account_.most_allocated) account_.most_allocated = allocated;
  block.born = account_.sites.peaks();
  account_.note({now, block.address, block.requested, block.tag}, block.chunk->size_class);
  assert(account_.trappable() <= account_.max_waste && account_.statistics.adds_up());
}

std::optional<Event> Pool::allocation_at(Address address) const {
  const std::lock_guard lock(account_.lock);
  const Block* block = arena_ ? arena_->block_around(address) : nullptr;
  if (block == nullptr) return std::nullopt;
  return Event{{}, block->address, block->requested, block->tag, false, block->born};
}

void Pool::retag(Address address, std::uint32_t stack) {
  const std::lock_guard lock(account_.lock);
  Block* block = arena_ ? arena_->block_around(address) : nullptr;
  if (block == nullptr) return;
  account_.retag({{}, block->address, block->requested, block->tag}, stack);
  block->tag.stack = stack;
}

void Pool::note_free(Block& block, Caller caller) {
  demand_.note_free(demanded_by(block));
  if (block.chunk->kind != ChunkKind::direct) [[likely]] {
    ++account_.health.puts;
  } else if (!block.chunk->forwarded) {
    ++account_.health.puts;
    ++account_.health.evictions;
  }
  account_.note({caller.now, block.address, block.requested, {caller.tag.thread, block.tag.stack}, true, block.born},
                block.chunk->size_class);
  arena_->make_pending(block);
}

}  // namespace corral::pool
