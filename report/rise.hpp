// The one rule for leaks: whether the floor of a call site keeps rising with the program's work.
#pragma once

#include <optional>

#include "pool/floor.hpp"

namespace corral::report {

/// A stretch in which the floor has risen evenly, and which lasts until now.
struct Rise {
  std::uint64_t rounds() const { return last.round - first.round; }
  std::uint64_t work() const { return last.progress - first.progress; }

  pool::Floor::Step first, last;
  bool is_regrown = false;  ///< The blocks have become larger, and not more.
  bool has_paused = false;  ///< A last stage has followed, or else it has ended.
};

/// `progress` is the device's now, and `made` the site's allocations so far.
std::optional<Rise> rise_of(const pool::Floor& floor, std::uint64_t progress, std::uint64_t made);

}  // namespace corral::report
