// How much of its memory a program frees, asks for again, and frees again.
#pragma once

#include <algorithm>
#include <utility>

#include "base/units.hpp"

namespace corral::pool {

class Swing {
 public:
  void note_allocation(Bytes size) {
    asked_again_ += take(freed_, size);
    take(freed_again_, size);
  }
  void note_free(Bytes size) {
    freed_ += size;
    freed_again_ += take(asked_again_, size);
    most_ = std::max(most_, freed_again_);
  }

  /// The most in this period and the one before.
  Bytes bytes() const { return std::max(most_, earlier_); }

  void begin_period() {
    earlier_ = std::exchange(most_, 0);
    freed_again_ = 0;
  }

 private:
  static Bytes take(Bytes& from, Bytes most) {
    const Bytes taken = std::min(from, most);
    from -= taken;
    return taken;
  }

  Bytes freed_ = 0;
  Bytes asked_again_ = 0;
  Bytes freed_again_ = 0;
  Bytes most_ = 0;
  Bytes earlier_ = 0;
};

}  // namespace corral::pool
