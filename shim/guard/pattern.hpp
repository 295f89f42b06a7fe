// The pattern around blocks: laying it, and having the GPU check it. Its context must be current in every call.
#pragma once

#include "shim/driver/driver.hpp"
#include "shim/guard/block_index.hpp"

namespace corral {

/// A word of pinned memory that the GPU writes, and the host reads without a call.
using Signal = std::atomic<std::uint32_t>;

class Pattern {
 public:
  static constexpr Bytes margin = 512;
  static constexpr std::size_t most_blocks = 256;

  explicit Pattern(const Driver& driver) : driver_(driver) {}

  /// `idle` is a stream on which nothing waits.
  CUresult start(CUstream idle);

  /// On two ranges, of at most a page each.
  CUresult lay(Address front, Address front_end, Address back, Address back_end) const;

  // One inspection runs at a time, of up to `most_blocks`.

  /// The GPU must be done with freed blocks: their first page and their last `margin` bytes get the pattern again,
  /// which is all that any block that fits them needs.
  void begin_inspection(std::span<const GuardedBlock> blocks);
  bool has_finished() const { return host_->finished.load(std::memory_order_acquire) == inspections_; }
  bool is_spoilt(std::size_t index) const { return host_->spoilt[index] != 0; }

  /// The changed byte that is nearest to the block, after it if there is any.
  std::optional<Address> find_change(const GuardedBlock& block) const;

 private:
  const Driver& driver_;
  CUstream idle_ = nullptr;
  CUstream inspecting_ = nullptr;
  CUfunction kernel_ = nullptr;
  std::uint32_t inspections_ = 0;

  struct Host {
    std::array<unsigned char, 2 * MiB> pattern;
    std::array<Signal, most_blocks> spoilt;
    Signal finished;
  }* host_ = nullptr;
};

}  // namespace corral
