// Best fit among the free blocks of shared chunks, in a time that does not depend on how many there are.
#pragma once

#include <bit>
#include <vector>

#include "pool/block.hpp"

namespace corral::pool {

/// One bin for every size, and two levels of bits that say which bins have blocks.
class FreeList {
 public:
  explicit FreeList(int step_bits) : step_bits_(step_bits) {}

  /// Must come before any block of up to `size` is inserted, so that inserting never allocates.
  void prepare_for(Bytes size) {
    const std::size_t words = bin_of(size) / 64 + 1;
    if (words <= filled_.size()) return;
    bins_.resize(words * 64);
    summary_.resize(words / 64 + 1);
    filled_.resize(words);
  }

  void insert(Block& block) {
    const std::size_t bin = bin_of(block.size);
    block.previous = nullptr;
    block.next = bins_[bin];
    if (block.next != nullptr) block.next->previous = &block;
    bins_[bin] = &block;
    filled_[bin / 64] |= bit(bin);
    summary_[bin / 64 / 64] |= bit(bin / 64);
  }

  void erase(Block& block) {
    const std::size_t bin = bin_of(block.size);
    if (block.next != nullptr) block.next->previous = block.previous;
    (block.previous != nullptr ? block.previous->next : bins_[bin]) = block.next;
    if (bins_[bin] == nullptr && (filled_[bin / 64] &= ~bit(bin)) == 0) summary_[bin / 64 / 64] &= ~bit(bin / 64);
  }

  /// The smallest block of at least `size`, or null.
  Block* best_fit(Bytes size) const {
    const std::size_t bin = bin_of(size);
    const std::size_t word = bin / 64;
    if (word >= filled_.size()) return nullptr;
    if (const auto bits = filled_[word] & ~(bit(bin) - 1)) return first_in(word, bits);

    std::uint64_t later = ~(bit(word) * 2 - 1);
    for (std::size_t group = word / 64; group < summary_.size(); ++group, later = ~0ULL) {
      if (const auto words = summary_[group] & later) {
        const std::size_t found = group * 64 + std::countr_zero(words);
        return first_in(found, filled_[found]);
      }
    }
    return nullptr;
  }

  Bytes largest() const {
    for (std::size_t word = filled_.size(); word-- > 0;) {
      if (filled_[word] != 0) return (word * 64 + std::bit_width(filled_[word]) - 1) << step_bits_;
    }
    return 0;
  }

 private:
  static std::uint64_t bit(std::size_t index) { return 1ULL << index % 64; }
  std::size_t bin_of(Bytes size) const { return size >> step_bits_; }
  Block* first_in(std::size_t word, std::uint64_t bits) const { return bins_[word * 64 + std::countr_zero(bits)]; }

  int step_bits_;
  std::vector<Block*> bins_;
  std::vector<std::uint64_t> filled_;
  std::vector<std::uint64_t> summary_;
};

}  // namespace corral::pool
