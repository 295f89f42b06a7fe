// The chunks that hold nothing, in the order in which they should go back to the driver.
#pragma once

#include "pool/block.hpp"

namespace corral::pool {

/// The retired ones come first, then the least recently used.
class IdleChunks {
 public:
  void insert(Chunk& chunk) {
    chunk.older = chunk.retired ? nullptr : newest_;
    chunk.newer = chunk.retired ? oldest_ : nullptr;
    link_from_older(chunk) = &chunk;
    link_from_newer(chunk) = &chunk;
    bytes_ += chunk.size;
  }

  void erase(Chunk& chunk) {
    link_from_older(chunk) = chunk.newer;
    link_from_newer(chunk) = chunk.older;
    bytes_ -= chunk.size;
  }

  Chunk* oldest() const { return oldest_; }
  Bytes bytes() const { return bytes_; }

 private:
  Chunk*& link_from_older(Chunk& chunk) { return chunk.older != nullptr ? chunk.older->newer : oldest_; }
  Chunk*& link_from_newer(Chunk& chunk) { return chunk.newer != nullptr ? chunk.newer->older : newest_; }

  Chunk* oldest_ = nullptr;
  Chunk* newest_ = nullptr;
  Bytes bytes_ = 0;
};

}  // namespace corral::pool
