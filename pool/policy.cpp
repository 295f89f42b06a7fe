#include "pool/policy.hpp"

#include <algorithm>
#include <bit>

namespace corral::pool {

Bytes Policy::chunk_size_for(Bytes block, Bytes wanted) const {
  if (exact() || block <= largest_small) return least_chunk_for(block);
  // A whole number of such blocks, so that a run of equal requests leaves no useless tail in every chunk.
  return std::max<Bytes>(std::min({wanted, chunk_size, max_split}) / block, 1) * block;
}

[[gnu::noinline]] Bytes Policy::rounded_to_division(Bytes requested) const {
  return round_up(requested, std::max<Bytes>(std::bit_floor(requested) / roundup_divisions, 1));
}

}  // namespace corral::pool
