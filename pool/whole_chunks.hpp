// Best fit among the idle chunks that hold one block at a time.
#pragma once

#include "pool/block.hpp"

namespace corral::pool {

/// As in a FreeList, the latest waits outside the tree, since it is usually the next to be taken.
class WholeChunks {
 public:
  /// Must come before the chunk is inserted, so that inserting never allocates.
  static void prepare(Chunk& chunk) {
    ChunksBySize single{{{chunk.size, chunk.address}, nullptr}};
    chunk.entry = single.extract(single.begin());
  }

  void insert(Chunk& chunk) {
    if (latest_ != nullptr) {
      latest_->entry.mapped() = latest_;
      tree_.insert(std::move(latest_->entry));
    }
    latest_ = &chunk;
  }

  void erase(Chunk& chunk) {
    if (&chunk == latest_) {
      latest_ = nullptr;
    } else {
      chunk.entry = tree_.extract({chunk.size, chunk.address});
    }
  }

  /// The smallest chunk of at least `size`, or null.
  const Chunk* best_fit(Bytes size) const {
    const auto entry = tree_.lower_bound({size, 0});
    const Chunk* in_tree = entry != tree_.end() ? entry->second : nullptr;
    const bool latest_fits = latest_ != nullptr && latest_->size >= size;
    return latest_fits && (in_tree == nullptr || latest_->size <= in_tree->size) ? latest_ : in_tree;
  }

  Bytes largest() const {
    return std::max(tree_.empty() ? 0 : tree_.rbegin()->second->size, latest_ != nullptr ? latest_->size : 0);
  }

 private:
  Chunk* latest_ = nullptr;
  ChunksBySize tree_;
};

}  // namespace corral::pool
