// Fibonacci hashing: a product with `golden` carries whichever bits differ to the top.
#pragma once

#include "base/units.hpp"

namespace corral {

inline constexpr std::uint64_t golden = 0x9E3779B97F4A7C15;

/// Use its highest bits.
constexpr std::uint64_t hash_address(Address address) { return (address ^ address >> 21) * golden; }

}  // namespace corral
