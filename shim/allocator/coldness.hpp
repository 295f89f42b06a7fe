// Which movable pages a job can best do without.
#pragma once

#include "shim/backing/movable_pages.hpp"

namespace corral {

struct Ranked : MovablePages::View {
  double heat = 0;  ///< Roughly, how often a step of the job touches each of its bytes.
};

inline constexpr double heat_of_state = 1, heat_of_other = 2, heat_of_scratch = 5;

constexpr double heat_of(report::Role role) {
  using enum report::Role;
  return role == optimizer_state         ? heat_of_state
         : role == other || role == none ? heat_of_other
         : role == parameter             ? 3
         : role == gradient              ? 4
                                         : heat_of_scratch;
}

/// The coldest first, and of equals the oldest. What a pool has unused is hot: its next blocks go there.
inline std::vector<Ranked> rank(MovablePages& pages, Ledger& ledger, Device& device) {
  const auto blocks = ledger.roles_in(device);
  std::vector<Ranked> ranked;
  for (const MovablePages::View& piece : pages.list(device)) {
    const auto [start, size] = piece.extent;
    const Library pool = piece.owner.library;
    const bool is_seen_into =
        piece.owner.is_cache && device.attribution.hears_from(pool) && !row_of(pool).tells_handles;
    const double between_blocks = is_seen_into ? heat_of_scratch : heat_of_other;
    double heat = between_blocks;
    auto block = blocks.upper_bound(start);
    for (block = block != blocks.begin() ? std::prev(block) : block;
         block != blocks.end() && block->first < start + size; ++block) {
      const Address from = std::max(start, block->first),
                    to = std::min(start + size, block->first + block->second.first);
      if (to > from) heat += (heat_of(block->second.second) - between_blocks) * share(to - from, size);
    }
    ranked.push_back({piece, heat});
  }
  std::sort(ranked.begin(), ranked.end(), [](const Ranked& one, const Ranked& other) {
    return std::pair(one.heat, one.serial) < std::pair(other.heat, other.serial);
  });
  return ranked;
}

}  // namespace corral
