// Live blocks by address: a hash table chained through the blocks, so that a malloc allocates nothing on the host.
#pragma once

#include <utility>
#include <vector>

#include "pool/block.hpp"

namespace corral::pool {

class BlockTable {
 public:
  /// Grows the table if it is getting full. Inserting works without, only slower.
  void make_room() {
    if (count_ >= buckets_.size()) grow();
  }

  void insert(Block& block) {
    link(block);
    ++count_;
  }

  Block* find(Address address) const {
    Block* block = buckets_[bucket_of(address)];
    while (block != nullptr && block->address != address) block = block->next;
    return block;
  }

  /// Removes and returns the block that starts at `address`, if there is one.
  Block* extract(Address address) {
    for (Block** link = &buckets_[bucket_of(address)]; *link != nullptr; link = &(*link)->next) {
      if (Block* block = *link; block->address == address) {
        *link = block->next;
        --count_;
        return block;
      }
    }
    return nullptr;
  }

 private:
  // Fibonacci hashing: addresses differ only in their middle bits, and the product carries those to the top.
  std::size_t bucket_of(Address address) const { return ((address >> 9) * 0x9E3779B97F4A7C15ULL) >> shift_; }

  void link(Block& block) {
    Block*& head = buckets_[bucket_of(block.address)];
    block.next = head;
    head = &block;
  }

  [[gnu::noinline]] void grow() {
    std::vector<Block*> old(buckets_.size() * 2);
    old.swap(buckets_);
    --shift_;
    for (Block* block : old) {
      while (block != nullptr) link(*std::exchange(block, block->next));
    }
  }

  int shift_ = 64 - 4;
  std::vector<Block*> buckets_ = std::vector<Block*>(16);
  std::size_t count_ = 0;
};

}  // namespace corral::pool
