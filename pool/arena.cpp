#include "pool/arena.hpp"

namespace corral::pool {

Arena::~Arena() {
  for (auto& [address, chunk] : chunks_) {
    for (Block* block = chunk.first; block != nullptr && chunk.active > 0; block = block->after) {
      if (block->state == BlockState::live || block->state == BlockState::freeing) {
        account_.count({{}, block->address, block->requested, block->tag, true, block->born}, chunk.size_class);
        make_pending(*block);
      }
      const bool active = block->state == BlockState::pending;
      (active ? statistics_.active : statistics_.inactive_split).fall(chunk.size_class, 1);
      (active ? statistics_.active_bytes : statistics_.inactive_split_bytes).fall(chunk.size_class, block->size);
    }
    count_out(chunk);
  }
}

Block* Arena::best_fit(Bytes size) const {
  const ChunkKind kind = kind_for(size);
  if (kind == ChunkKind::whole) return best_whole(size, policy_.loosest_fit(size));
  if (kind == ChunkKind::small) {
    Block* hole = small_.best_fit(size);
    return hole != nullptr ? hole : best_whole(size, size);
  }
  Block* idle = idle_large_.best_fit(size);
  if (idle != nullptr && idle->size == size) return idle;
  Block* hole = large_.best_fit(size);
  return hole != nullptr ? hole : idle;
}

Block* Arena::best_whole(Bytes size, Bytes largest) const {
  const Chunk* chunk = whole_.best_fit(size);
  return chunk != nullptr && chunk->size <= largest ? chunk->first : nullptr;
}

Block& Arena::take(Block& free, const Request& request) {
  assert(free.state == BlockState::free && free.size >= request.size);
  prepare_for(request);
  Chunk& chunk = *free.chunk;
  if (chunk.active == 0) {
    unlist_idle(chunk);
    return occupy_start(chunk, request);
  }
  free_list(chunk).erase(free);
  statistics_.inactive_split_bytes.fall(chunk.size_class, request.size);
  if (!cut(free, request.size)) statistics_.inactive_split.fall(chunk.size_class, 1);
  return occupy(free, request);
}

Block& Arena::add_chunk(Chunk fresh, const Request& request) {
  fresh.size_class = size_class_of(request.size);
  if (fresh.shared()) {
    fresh.retired = !policy_.shares;  // It may have been ordered before that.
    free_list(fresh).prepare_for(fresh.size);
    idle_list(fresh).prepare_for(fresh.size);
    fresh.live_starts.resize(round_up(fresh.size >> fresh.step_bits(), 64) / 64);
  } else if (fresh.kind == ChunkKind::whole) {
    WholeChunks::prepare(fresh);
  }
  prepare_for(request);
  const Address address = fresh.address;
  if (shares_drivers_page(fresh)) account_.small_pages.prepare_for(address);
  Chunk& chunk = chunks_.emplace(address, std::move(fresh))->second;

  chunk.first = &(new_block() = {.address = address, .size = chunk.size, .chunk = &chunk});
  statistics_.reserved_bytes.rise(chunk.size_class, chunk.size);
  account_.paged += driver_size(chunk.size);
  if (shares_drivers_page(chunk)) account_.small_pages.add(address, driver_size(chunk.size));
  statistics_.segment.rise(chunk.size_class, 1);
  if (chunk.kind == ChunkKind::whole) statistics_.oversize_segments.rise(1);
  return occupy_start(chunk, request);
}

void Arena::retire_shared() {
  for (auto& [address, chunk] : chunks_) {
    if (!chunk.shared() || chunk.retired) continue;
    if (chunk.active == 0) unlist_idle(chunk);
    chunk.retired = true;
    if (chunk.active == 0) idle_.insert(chunk);
  }
}

[[gnu::noinline]] void Arena::remove_chunk(Chunk& chunk) {
  assert(chunk.active == 0 && chunk.first->size == chunk.size);
  if (chunk.kind != ChunkKind::direct) unlist_idle(chunk);
  count_out(chunk);
  recycle(*chunk.first);
  auto entry = chunks_.lower_bound(chunk.address);
  while (&entry->second != &chunk) ++entry;
  chunks_.erase(entry);
}

Block* Arena::begin_free(Address address) {
  Block* block = live_.extract(address);
  if (block == nullptr) return nullptr;
  block->state = BlockState::freeing;
  mark_start(*block, false);
  return block;
}

void Arena::make_pending(Block& block) {
  const Chunk& chunk = *block.chunk;
  assert(block.state == BlockState::live || block.state == BlockState::freeing);
  block.state = BlockState::pending;
  statistics_.allocated_bytes.fall(chunk.size_class, block.size);
  if (chunk.kind == ChunkKind::whole) statistics_.oversize_allocations.fall(1);
}

void Arena::make_free(Block& block, Time now) {
  assert(block.state == BlockState::pending);
  Chunk& chunk = *block.chunk;
  statistics_.active_bytes.fall(chunk.size_class, block.size);
  statistics_.active.fall(chunk.size_class, 1);
  --chunk.active;
  chunk.latest_free = std::max(chunk.latest_free, now);  // Threads read the clock before they queue for the lock.
  if (chunk.kind == ChunkKind::direct) return remove_chunk(chunk);

  const Bytes size = block.size;
  Block* hole = &block;
  int joined = 0;  // Holes that have become part of this one.
  if (block.exported) {
    block.state = BlockState::withheld;
    chunk.retired = true;
  } else {
    block.state = BlockState::free;
    if (block.after != nullptr && block.after->state == BlockState::free) {
      free_list(chunk).erase(*block.after);
      absorb_next(block);
      ++joined;
    }
    if (block.before != nullptr && block.before->state == BlockState::free) {
      hole = block.before;
      free_list(chunk).erase(*hole);
      absorb_next(*hole);
      ++joined;
    }
  }

  if (chunk.active > 0 || chunk.retired) {
    if (hole->state == BlockState::free) free_list(chunk).insert(*hole);
    statistics_.inactive_split_bytes.rise(chunk.size_class, size);
    if (joined == 0) statistics_.inactive_split.rise(chunk.size_class, 1);
    if (joined == 2) statistics_.inactive_split.fall(chunk.size_class, 1);
  } else if (joined > 0) {
    statistics_.inactive_split_bytes.fall(chunk.size_class, chunk.size - size);
    statistics_.inactive_split.fall(chunk.size_class, joined);
  }
  if (chunk.active == 0) list_idle(chunk);
}

[[gnu::noinline]] const Chunk* Arena::chunk_at(Address address) const {
  for (auto entry = chunks_.upper_bound(address); entry != chunks_.begin();) {
    const Chunk& chunk = (--entry)->second;
    if (chunk.kind != ChunkKind::direct) return chunk.contains(address) ? &chunk : nullptr;
    // A direct chunk that is being freed may already lie inside a newer chunk.
    if (chunk.first->state == BlockState::live)
      return policy_.pads_direct && chunk.contains(address) ? &chunk : nullptr;
  }
  return nullptr;
}

Block* Arena::block_around(Address address) const {
  const auto next = chunks_.upper_bound(address);
  const Chunk* chunk = next != chunks_.begin() ? &std::prev(next)->second : nullptr;
  return chunk != nullptr && chunk->contains(address) ? block_at(*chunk, address) : nullptr;
}

Block* Arena::block_at(const Chunk& chunk, Address address) const {
  Address start = chunk.address;
  if (chunk.shared()) {
    const std::size_t step = (address - chunk.address) >> chunk.step_bits();
    std::size_t word = step / 64;
    std::uint64_t starts = chunk.live_starts[word] & (~0ULL >> (63 - step % 64));
    while (starts == 0 && word > 0) starts = chunk.live_starts[--word];
    if (starts == 0) return nullptr;
    start += (word * 64 + std::bit_width(starts) - 1) << chunk.step_bits();
  }
  Block* block = live_.find(start);
  return block != nullptr && address - start < block->requested ? block : nullptr;
}

Bytes Arena::largest_free_block() const {
  return std::max({small_.largest(), large_.largest(), idle_large_.largest(), whole_.largest()});
}

ChunkKind Arena::kind_for(Bytes block_size) const {
  if (!policy_.may_share(block_size)) return ChunkKind::whole;
  return block_size <= largest_small ? ChunkKind::small : ChunkKind::large;
}

/// Lists what is beyond `size` as a free block of its own, and returns whether there was any.
bool Arena::cut(Block& block, Bytes size) {
  if (block.size == size) return false;
  Block& rest = new_block();
  rest.address = block.address + size;
  rest.size = block.size - size;
  rest.chunk = block.chunk;
  rest.before = &block;
  rest.after = block.after;
  rest.state = BlockState::free;
  if (rest.after != nullptr) rest.after->before = &rest;
  block.after = &rest;
  block.size = size;
  free_list(*block.chunk).insert(rest);
  return true;
}

Block& Arena::occupy_start(Chunk& chunk, const Request& request) {
  if (chunk.kind == ChunkKind::small || chunk.size - request.requested >= page) {
    statistics_.trappable_bytes.rise(chunk.trappable = request.trappable_in(chunk.kind, chunk.size));
    if (chunk.kind == ChunkKind::small) account_.trappable_in_small += chunk.trappable;
  }
  if (chunk.shared() && cut(*chunk.first, request.size)) {
    statistics_.inactive_split_bytes.rise(chunk.size_class, chunk.size - request.size);
    statistics_.inactive_split.rise(chunk.size_class, 1);
  }
  return occupy(*chunk.first, request);
}

Block& Arena::occupy(Block& block, const Request& request) {
  Chunk& chunk = *block.chunk;
  block.requested = request.requested;
  block.serial = ++account_.blocks_made;
  block.tag = request.tag;
  block.exported = false;
  block.sync_memops = false;
  make_live(block);
  ++chunk.active;

  const Bytes size = block.size;
  statistics_.allocated_bytes.rise(chunk.size_class, size);
  statistics_.active_bytes.rise(chunk.size_class, size);
  statistics_.active.rise(chunk.size_class, 1);
  if (chunk.kind == ChunkKind::whole) statistics_.oversize_allocations.rise(1);
  return block;
}

void Arena::make_live(Block& block) {
  block.state = BlockState::live;
  live_.insert(block);
  mark_start(block, true);
}

void Arena::mark_start(Block& block, bool live) {
  Chunk& chunk = *block.chunk;
  if (!chunk.shared()) return;
  const std::size_t step = (block.address - chunk.address) >> chunk.step_bits();
  std::uint64_t& word = chunk.live_starts[step / 64];
  word = live ? word | 1ULL << step % 64 : word & ~(1ULL << step % 64);
}

void Arena::absorb_next(Block& block) {
  Block& next = *block.after;
  block.size += next.size;
  block.after = next.after;
  if (block.after != nullptr) block.after->before = &block;
  recycle(next);
}

void Arena::discharge(Chunk& chunk) {
  if (chunk.kind == ChunkKind::small) account_.trappable_in_small -= chunk.trappable;
  statistics_.trappable_bytes.fall(std::exchange(chunk.trappable, 0));
}

void Arena::list_idle(Chunk& chunk) {
  if (chunk.trappable > 0) discharge(chunk);
  idle_.insert(chunk);
  if (chunk.retired) {
    merge_withheld(chunk);
  } else if (chunk.shared()) {
    idle_list(chunk).insert(*chunk.first);
  } else {
    whole_.insert(chunk);
  }
}

void Arena::unlist_idle(Chunk& chunk) {
  idle_.erase(chunk);
  if (chunk.retired) return;
  if (chunk.shared()) {
    idle_list(chunk).erase(*chunk.first);
  } else {
    whole_.erase(chunk);
  }
}

[[gnu::noinline]] void Arena::merge_withheld(Chunk& chunk) {
  for (Block* block = chunk.first; block != nullptr; block = block->after) {
    if (block->state == BlockState::free) free_list(chunk).erase(*block);
    statistics_.inactive_split.fall(chunk.size_class, 1);
  }
  statistics_.inactive_split_bytes.fall(chunk.size_class, chunk.size);
  while (chunk.first->after != nullptr) absorb_next(*chunk.first);
  chunk.first->state = BlockState::withheld;
}

void Arena::count_out(Chunk& chunk) {
  statistics_.reserved_bytes.fall(chunk.size_class, chunk.size);
  account_.paged -= driver_size(chunk.size);
  if (shares_drivers_page(chunk)) account_.small_pages.remove(chunk.address, driver_size(chunk.size));
  statistics_.segment.fall(chunk.size_class, 1);
  if (chunk.kind == ChunkKind::whole) statistics_.oversize_segments.fall(1);
  discharge(chunk);
}

// All that one allocation can need: a new chunk's block, the rest cut from it, and places in the tables.
void Arena::prepare_for(const Request& request) {
  account_.sites.make_room(request.tag.stack);
  while (spare_blocks_ == nullptr || spare_blocks_->next == nullptr) add_spare_block();
  live_.make_room();
}

[[gnu::noinline]] void Arena::add_spare_block() { recycle(storage_.emplace_back()); }

Block& Arena::new_block() { return *std::exchange(spare_blocks_, spare_blocks_->next); }

void Arena::recycle(Block& block) { block.next = std::exchange(spare_blocks_, &block); }

}  // namespace corral::pool
