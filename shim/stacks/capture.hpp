// Taking the calling thread's stack.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "arch/return_address.hpp"
#include "report/finding.hpp"

namespace corral {

inline constexpr std::size_t deepest_stack = 48;

/// Python's frames are cheaper, and its libraries have more of them between the program and CUDA.
constexpr std::size_t python_depth(std::size_t depth) { return 2 * depth; }

/// Innermost first.
struct RawStack {
  std::array<std::uintptr_t, deepest_stack> storage{};
  std::size_t depth = 0;
  std::vector<report::Frame> python;

  /// Each lies inside its call instruction.
  std::span<const std::uintptr_t> addresses() const { return std::span(storage).first(depth); }
};

using arch::Return;

RawStack capture_stack(bool with_python = true);

/// Without Python's frames. `returns` gets those of every frame on the way, corral's own too.
RawStack capture_native_stack(std::size_t deepest, std::vector<Return>* returns);

}  // namespace corral
