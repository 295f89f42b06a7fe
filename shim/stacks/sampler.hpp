// Which calls have their stack taken: a thread's first few, and then about one in a thousand.
#pragma once

#include "settings/settings.hpp"

namespace corral {

class Sampler {
 public:
  explicit Sampler(settings::StackMode mode) : mode_(mode) {}

  bool due() { return --countdown_ == 0 && restart(); }

 private:
  bool restart() {
    constexpr std::uint32_t first_few = 8;
    random_ = random_ * 1664525 + 1013904223;  // Uneven gaps, so that no loop hides a call site from every sample.
    countdown_ = mode_ == settings::StackMode::all || ++taken_ < first_few ? 1 : 1 + (random_ >> 21);
    return mode_ != settings::StackMode::off;
  }

  settings::StackMode mode_;
  std::uint32_t countdown_ = 1;
  std::uint32_t taken_ = 0;
  std::uint32_t random_ = 0;
};

}  // namespace corral
