// The quantities that the pool counts in.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace corral {

using Address = unsigned long long;
using Bytes = std::size_t;

/// Time since the process started.
using Time = std::chrono::nanoseconds;

inline constexpr Bytes KiB = 1024;
inline constexpr Bytes MiB = 1024 * KiB;
inline constexpr Bytes GiB = 1024 * MiB;
inline constexpr Bytes TiB = 1024 * GiB;

/// Requires that the result fits.
/// Never below zero.
constexpr Bytes less(Bytes from, Bytes taken) { return from > taken ? from - taken : 0; }

constexpr Bytes round_up(Bytes size, Bytes step) { return (size + step - 1) / step * step; }

/// 0 where there is no whole.
constexpr double share(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

constexpr double seconds(Time time) { return std::chrono::duration<double>(time).count(); }

/// A range of addresses.
struct Extent {
  Address start = 0;
  Bytes size = 0;
};

}  // namespace corral
