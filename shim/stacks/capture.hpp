// Taking the calling thread's stack.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "report/finding.hpp"

namespace corral {

/// Innermost first.
struct RawStack {
  std::array<std::uintptr_t, 48> storage{};
  std::size_t depth = 0;
  std::vector<report::Frame> python;

  /// Each lies inside its call instruction.
  std::span<const std::uintptr_t> addresses() const { return std::span(storage).first(depth); }
};

RawStack capture_stack(bool with_python = true);

/// Innermost first. Empty unless the process is CPython 3.10 to 3.14 (with the GIL) and this thread runs Python.
std::vector<report::Frame> python_stack();

}  // namespace corral
