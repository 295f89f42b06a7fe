// The calling thread's Python frames, read without the GIL.
#pragma once

#include "report/finding.hpp"

namespace corral {

/// Innermost first. Empty unless the process is CPython 3.10 to 3.14 (with the GIL) and this thread runs Python.
std::vector<report::Frame> python_stack();

}  // namespace corral
