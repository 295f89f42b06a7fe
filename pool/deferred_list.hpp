// Freed blocks that wait for the GPU together. They stay listed while a thread looks at the GPU, so any other thread
// that needs them can look too, and whichever is first takes them.
#pragma once

#include <utility>

#include "pool/block.hpp"

namespace corral::pool {

/// When a block that is being freed may be used again.
enum class Clearance : std::uint8_t { none, at_once, deferred };

class DeferredList {
 public:
  /// Stands for the blocks that were added before it was taken.
  enum class Mark : std::uint64_t { nothing };

  Bytes bytes() const { return bytes_; }
  Mark mark() const { return newest_ != nullptr ? Mark{added_} : Mark::nothing; }

  void add(Block& block) {
    block.next = std::exchange(newest_, &block);
    bytes_ += block.size;
    ++added_;
  }

  /// Removes those of the mark's blocks that are still here, and gives each to `take`.
  void remove(Mark mark, auto take) {
    Block** link = &newest_;
    for (auto number = added_; Mark{number} > mark && *link != nullptr; --number) link = &(*link)->next;
    for (Block* block = std::exchange(*link, nullptr); block != nullptr;) {
      bytes_ -= block->size;
      take(*std::exchange(block, block->next));
    }
  }

 private:
  Block* newest_ = nullptr;
  Bytes bytes_ = 0;
  std::uint64_t added_ = 0;
};

}  // namespace corral::pool
