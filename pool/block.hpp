// Chunks, which come from the driver, and the blocks that tile them. All of this lives in host memory.
#pragma once

#include <map>
#include <vector>

#include "pool/event.hpp"
#include "pool/policy.hpp"
#include "pool/statistics.hpp"

namespace corral::pool {

struct Chunk;

constexpr SizeClass size_class_of(Bytes size) { return size <= largest_small ? SizeClass::small : SizeClass::large; }

enum class BlockState : std::uint8_t {
  free,
  live,
  freeing,   ///< The program's free is under way, and may yet fail.
  pending,   ///< Freed, but the GPU may still be using it.
  withheld,  ///< Freed, but another process may still map it: unused until its chunk goes back.
};

struct Block {
  Address address = 0;
  Bytes size = 0;
  Bytes requested = 0;
  Chunk* chunk = nullptr;
  Block* before = nullptr;  ///< Neighbours in the chunk.
  Block* after = nullptr;
  Block* previous = nullptr;  ///< Links in whichever list or table holds a block in this state.
  Block* next = nullptr;
  std::uint64_t serial = 0;  ///< Never repeats within an account.
  Tag tag;
  std::uint32_t born = 0;  ///< As in its events.
  BlockState state = BlockState::free;
  bool exported = false;  ///< It was given to another process, or cannot be reused for another reason.
  bool sync_memops = false;
};

enum class ChunkKind : std::uint8_t {
  small,   ///< Shared by blocks of up to `largest_small`.
  large,   ///< Shared by blocks of whole pages.
  whole,   ///< One block at a time, kept for reuse.
  direct,  ///< The program's own driver allocation: counted, never kept.
};

/// Keyed by size, then address.
using ChunksBySize = std::map<std::pair<Bytes, Address>, Chunk*>;

struct Chunk {
  Address address = 0;
  Bytes size = 0;
  ChunkKind kind = ChunkKind::whole;
  SizeClass size_class = SizeClass::large;
  bool retired = false;    ///< It takes no more blocks once it is idle, and then goes back at once.
  bool forwarded = false;  ///< Direct, because the pool was not allowed to serve it.
  Bytes trappable = 0;     ///< What could be wasted in it before it is idle again.
  std::size_t active = 0;  ///< Blocks that are live, freeing or pending. With none, the chunk is idle.
  Block* first = nullptr;
  Chunk* older = nullptr;  ///< Links in the list of idle chunks.
  Chunk* newer = nullptr;
  Time latest_free{};                      ///< Of any of its blocks.
  std::vector<std::uint64_t> live_starts;  ///< Shared chunks: a bit for each step at which a live block begins.
  ChunksBySize::node_type entry;           ///< Whole chunks in use: kept ready, so that a free allocates nothing.

  bool shared() const { return kind == ChunkKind::small || kind == ChunkKind::large; }
  int step_bits() const { return kind == ChunkKind::small ? 9 : 21; }
  bool contains(Address inside) const { return inside - address < size; }
};

static_assert(small_step == 1 << 9 && page == 1 << 21);

}  // namespace corral::pool
