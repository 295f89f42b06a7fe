// Notes on blocks and events that leak.
#pragma once

#include <deque>
#include <limits>
#include <span>

#include "report/report.hpp"

namespace corral::report {

/// Tells steady growth from a busy program's ups and downs, by the lowest level in each window of time.
class GrowthWatch {
 public:
  static constexpr std::size_t windows = 6;

  void sample(std::uint64_t level, Time now, Time window);

  /// Whether each of the latest windows had a higher floor than the one before.
  bool growing() const;

 private:
  std::deque<std::uint64_t> floors_;
  std::uint64_t lowest_ = std::numeric_limits<std::uint64_t>::max();
  Time window_start_{};
};

enum class Resource : std::uint8_t { blocks, events };

/// A note for each of the first few `holders`, who come largest first. `kind` is live_at_exit or steady_growth.
std::vector<Finding> find_leaks(const char* kind, int device, Resource resource, std::span<const Holder> holders);

}  // namespace corral::report
