// Copies of a pool's chunks and blocks, for reading outside its lock.
#pragma once

#include <vector>

#include "pool/block.hpp"

namespace corral::pool {

struct BlockView {
  Address address = 0;
  Bytes size = 0;
  Bytes requested = 0;
  BlockState state = BlockState::free;  ///< Never `freeing`: such a block is still the program's.
  Tag tag;
  std::uint32_t born = 0;
};

struct ChunkView {
  Address address = 0;
  Bytes size = 0;
  ChunkKind kind = ChunkKind::whole;
  SizeClass size_class = SizeClass::large;
  std::vector<BlockView> blocks;  ///< They tile the chunk, in address order.
};

inline ChunkView view_of(const Chunk& chunk) {
  ChunkView view{chunk.address, chunk.size, chunk.kind, chunk.size_class};
  for (const Block* block = chunk.first; block != nullptr; block = block->after) {
    const BlockState state = block->state == BlockState::freeing ? BlockState::live : block->state;
    const bool held = state == BlockState::live || state == BlockState::pending;
    view.blocks.push_back(
        {block->address, block->size, held ? block->requested : 0, state, held ? block->tag : Tag{}, block->born});
  }
  return view;
}

}  // namespace corral::pool
