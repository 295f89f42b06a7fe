// The bookkeeping of one pool: which blocks tile which chunks. It neither locks nor calls the driver.
#pragma once

#include <deque>
#include <map>

#include "pool/block_table.hpp"
#include "pool/free_list.hpp"
#include "pool/idle_chunks.hpp"
#include "pool/whole_chunks.hpp"

namespace corral::pool {

/// Only `take` and `add_chunk` can run out of host memory, and they change nothing if they do.
class Arena {
 public:
  using Chunks = std::multimap<Address, Chunk>;

  Arena(const Policy& policy, Statistics& statistics) : policy_(policy), statistics_(statistics) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Takes everything that it still holds out of the statistics.
  ~Arena();

  /// A live block cut from the free block that fits best, or null.
  Block* take(Bytes requested, Tag tag);

  /// A live block cut from the start of a new chunk.
  Block& add_chunk(Address address, Bytes size, bool direct, Bytes requested, Tag tag);

  /// Requires an idle chunk.
  void remove_chunk(Chunk& chunk);

  // A block goes live -> freeing -> pending -> free, or back from freeing to live.
  Block* begin_free(Address address);
  void cancel_free(Block& block);
  void make_pending(Block& block);
  void make_free(Block& block, Time now);

  /// The chunk of ours that contains `address`. Direct chunks are the program's, and are never found.
  const Chunk* chunk_at(Address address) const;

  /// The live block whose requested bytes contain `address`.
  Block* block_at(const Chunk& chunk, Address address) const;

  const Chunks& chunks() const { return chunks_; }
  const IdleChunks& idle() const { return idle_; }
  Bytes shared_bytes() const { return shared_bytes_; }
  Bytes largest_free_block() const;

 private:
  ChunkKind kind_for(Bytes block_size) const;
  FreeList& free_list(const Chunk& chunk) { return chunk.kind == ChunkKind::small ? small_ : large_; }
  Block* best_fit(Bytes size);
  bool cut(Block& block, Bytes size);
  Block& occupy_start(Chunk& chunk, Bytes size, Bytes requested, Tag tag);
  Block& occupy(Block& block, Bytes requested, Tag tag);
  void make_live(Block& block);
  static void mark_start(Block& block, bool live);

  void absorb_next(Block& block);
  void list_idle(Chunk& chunk, Time now);
  void unlist_idle(Chunk& chunk);
  void clear_spent(Chunk& chunk);
  void count_out(const Chunk& chunk);

  void prepare_blocks();
  void add_spare_block();
  Block& new_block();
  void recycle(Block& block);

  const Policy policy_;
  Statistics& statistics_;
  Chunks chunks_;  // The driver may hand out a direct chunk's address again before its free has returned to us.
  BlockTable live_;
  FreeList small_{9};
  FreeList large_{21};
  WholeChunks whole_;
  IdleChunks idle_;
  Bytes shared_bytes_ = 0;
  std::uint64_t serial_ = 0;

  std::deque<Block> storage_;
  Block* spare_blocks_ = nullptr;
};

}  // namespace corral::pool
