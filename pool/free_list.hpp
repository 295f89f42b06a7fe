// Best fit among the free blocks of shared chunks, in a time that does not depend on how many there are.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "pool/block.hpp"

namespace corral::pool {

/// One bin for every size, and two levels of bits that say which bins have blocks. The latest block waits outside the
/// bins, since it is usually the next to be cut or merged.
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
    if (latest_ != nullptr) put_in_bin(*latest_);
    latest_ = &block;
  }

  void erase(Block& block) {
    if (&block == latest_) {
      latest_ = nullptr;
    } else {
      take_from_bin(block);
    }
  }

  /// The smallest block of at least `size`, or null.
  Block* best_fit(Bytes size) const {
    Block* binned = binned_ > 0 ? best_in_bins(size) : nullptr;
    const bool latest_fits = latest_ != nullptr && latest_->size >= size;
    return latest_fits && (binned == nullptr || latest_->size <= binned->size) ? latest_ : binned;
  }

  Bytes largest() const { return std::max(largest_in_bins(), latest_ != nullptr ? latest_->size : 0); }

 private:
  void put_in_bin(Block& block) {
    const std::size_t bin = bin_of(block.size);
    block.previous = nullptr;
    block.next = bins_[bin];
    if (block.next != nullptr) block.next->previous = &block;
    bins_[bin] = &block;
    filled_[bin / 64] |= bit(bin);
    summary_[bin / 64 / 64] |= bit(bin / 64);
    ++binned_;
  }

  void take_from_bin(Block& block) {
    const std::size_t bin = bin_of(block.size);
    if (block.next != nullptr) block.next->previous = block.previous;
    (block.previous != nullptr ? block.previous->next : bins_[bin]) = block.next;
    if (bins_[bin] == nullptr && (filled_[bin / 64] &= ~bit(bin)) == 0) summary_[bin / 64 / 64] &= ~bit(bin / 64);
    --binned_;
  }

  Block* best_in_bins(Bytes size) const {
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

  Bytes largest_in_bins() const {
    for (std::size_t word = filled_.size(); word-- > 0;) {
      if (filled_[word] != 0) return (word * 64 + std::bit_width(filled_[word]) - 1) << step_bits_;
    }
    return 0;
  }

  static std::uint64_t bit(std::size_t index) { return 1ULL << index % 64; }
  std::size_t bin_of(Bytes size) const { return size >> step_bits_; }
  Block* first_in(std::size_t word, std::uint64_t bits) const { return bins_[word * 64 + std::countr_zero(bits)]; }

  int step_bits_;
  Block* latest_ = nullptr;
  std::size_t binned_ = 0;
  std::vector<Block*> bins_;
  std::vector<std::uint64_t> filled_;
  std::vector<std::uint64_t> summary_;
};

}  // namespace corral::pool
