// The bookkeeping of one pool: which blocks tile which chunks. It neither locks nor calls the driver.
#pragma once

#include <deque>
#include <map>

#include "base/address_table.hpp"
#include "pool/account.hpp"
#include "pool/free_list.hpp"
#include "pool/idle_chunks.hpp"
#include "pool/whole_chunks.hpp"

namespace corral::pool {

struct Request {
  Bytes requested = 0;
  Bytes size = 0;  ///< Rounded.
  Tag tag;

  /// What could be wasted in a chunk that this block is the first in. Once a chunk is split, any of its pages may be
  /// the last in use; and an export can leave the rest withheld, or closed to new blocks.
  Bytes trappable_in(ChunkKind kind, Bytes chunk_size) const {
    if (kind == ChunkKind::small) return chunk_size;
    if (kind == ChunkKind::large && size < chunk_size) return chunk_size - page;
    return less(chunk_size, driver_size(requested));
  }
};

/// Only `take` and `add_chunk` can run out of host memory, and they change nothing if they do.
class Arena {
 public:
  using Chunks = std::multimap<Address, Chunk>;

  Arena(const Policy& policy, Account& account) : policy_(policy), account_(account), statistics_(account.statistics) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Takes everything that it still holds out of the statistics.
  ~Arena();

  /// The free block to serve `size` from, or null: one that fits exactly, else the smallest hole, else the smallest
  /// idle chunk.
  Block* best_fit(Bytes size) const;

  /// A live block cut from the start of a free one.
  Block& take(Block& free, const Request& request);

  /// A live block cut from the start of a new chunk, of which `fresh` gives the address, size, kind and standing.
  Block& add_chunk(Chunk fresh, const Request& request);

  ChunkKind kind_for(Bytes block_size) const;

  /// After the policy has stopped sharing: retires the shared chunks.
  void retire_shared();

  /// Requires an idle chunk.
  void remove_chunk(Chunk& chunk);

  // A block goes live -> freeing -> pending -> free, or back from freeing to live.
  Block* begin_free(Address address);
  void make_live(Block& block);
  void make_pending(Block& block);
  void make_free(Block& block, Time now);

  /// The chunk of ours that contains `address`. Direct chunks are the driver's to describe, unless they are padded.
  const Chunk* chunk_at(Address address) const;

  /// The live block that contains `address`, in a chunk of any kind.
  Block* block_around(Address address) const;

  /// The live block whose requested bytes contain `address`.
  Block* block_at(const Chunk& chunk, Address address) const;

  const Chunks& chunks() const { return chunks_; }
  const IdleChunks& idle() const { return idle_; }
  Bytes largest_free_block() const;

 private:
  FreeList& free_list(const Chunk& chunk) { return chunk.kind == ChunkKind::small ? small_ : large_; }
  FreeList& idle_list(const Chunk& chunk) { return chunk.kind == ChunkKind::small ? small_ : idle_large_; }
  Block* best_whole(Bytes size, Bytes largest) const;
  bool shares_drivers_page(const Chunk& chunk) const { return chunk.size <= largest_small && !policy_.pads_direct; }
  bool cut(Block& block, Bytes size);
  Block& occupy_start(Chunk& chunk, const Request& request);
  Block& occupy(Block& block, const Request& request);
  static void mark_start(Block& block, bool live);

  void absorb_next(Block& block);
  void discharge(Chunk& chunk);
  void list_idle(Chunk& chunk);
  void unlist_idle(Chunk& chunk);
  void merge_withheld(Chunk& chunk);
  void count_out(Chunk& chunk);

  void prepare_for(const Request& request);
  void add_spare_block();
  Block& new_block();
  void recycle(Block& block);

  const Policy& policy_;
  Account& account_;
  Statistics& statistics_;
  Chunks chunks_;  // The driver may hand out a direct chunk's address again before its free has returned to us.
  AddressTable<Block> live_;
  FreeList small_{9};
  FreeList large_{21};
  FreeList idle_large_{21};
  WholeChunks whole_;
  IdleChunks idle_;

  std::deque<Block> storage_;
  Block* spare_blocks_ = nullptr;
};

}  // namespace corral::pool
