// The floor of a call site: for each past moment, the least that it has held since. That can only rise towards the
// present, in steps. Memory that comes and goes leaves no step behind, and a leak leaves one each time round.
#pragma once

#include <span>
#include <vector>

#include "base/units.hpp"

namespace corral::pool {

class Floor {
 public:
  /// Between one step and the next.
  struct Gap {
    void take_in(Gap other) { *this = {std::max(progress, other.progress), std::max(made, other.made)}; }

    std::uint64_t progress = 0, made = 0;
  };

  struct Step {
    /// Bytes; or for handles, which have none, their number.
    std::uint64_t level() const { return bytes + count; }

    std::uint64_t progress = 0;
    Time time{};
    std::uint64_t count = 0;
    Bytes bytes = 0;
    std::uint64_t made = 0;   ///< The site's allocations until then.
    std::uint64_t round = 0;  ///< Steps are numbered. Those with no work between them are one.
    Gap longest_gap;          ///< Since the step before that is kept.
  };

  /// Fewer steps than this are no pattern.
  static constexpr std::uint64_t fewest_rounds = 10;

  /// What the site holds just before an allocation, which is the least since the one before.
  void note(Step now) noexcept;

  /// Forgets all that lies above what the site holds.
  void lower_to(std::uint64_t count, Bytes bytes) noexcept;

  /// Oldest first. Those that are left out lay nearly on the line between their neighbours.
  std::span<const Step> steps() const { return steps_; }
  std::uint64_t level() const { return steps_.empty() ? 0 : steps_.back().level(); }
  std::uint64_t rounds() const { return steps_.empty() ? 0 : steps_.back().round - steps_.front().round; }

  /// Whether it has long gone up and down, and got nowhere. It is then enough to note the least of many levels.
  bool is_restless() const { return falls_ > 1024; }

  Step trough;       ///< Where the latest fall ended.
  Step deep_trough;  ///< The same of those near the longest. What lies above may be one pass through a model.
  std::uint64_t longest_fall = 0;  ///< In rounds.

 private:
  static constexpr std::size_t capacity = 64;

  void thin_out();

  std::vector<Step> steps_;
  std::uint32_t falls_ = 0;  // Since it last rose many times on end.
  std::uint32_t rises_ = 0;  // Since it last ended a fall below the one before.
};

}  // namespace corral::pool
