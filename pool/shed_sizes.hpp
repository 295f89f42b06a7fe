// Tells when shedding idle chunks has become a loop, in which each miss asks for what an earlier one gave back.
#pragma once

#include <algorithm>
#include <array>

#include "pool/units.hpp"

namespace corral::pool {

class ShedSizes {
 public:
  void note_shed(Bytes size) { sizes_[count_++ % sizes_.size()] = size; }

  void note_miss(Bytes size) {
    const bool was_shed = std::find(sizes_.begin(), sizes_.end(), size) != sizes_.end();
    repeats_ = was_shed ? repeats_ + 1 : 0;
  }

  /// A program whose sizes keep changing asks for a few again by chance.
  bool in_loop() const { return repeats_ >= 6; }

 private:
  std::array<Bytes, 8> sizes_{};  // The latest.
  std::size_t count_ = 0;
  std::size_t repeats_ = 0;
};

}  // namespace corral::pool
