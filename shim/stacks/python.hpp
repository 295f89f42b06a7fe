// The calling thread's Python frames. There are none unless the process is CPython 3.10 to 3.15, with the GIL.
#pragma once

#include "report/finding.hpp"

namespace corral::python {

bool present();

/// Whether the interpreter is shutting down, or has.
bool has_ended();

/// Innermost first.
std::vector<report::Frame> stack(std::size_t deepest);

/// Equal for calls whose stacks are, and takes a few nanoseconds a frame. 0 for no frames.
std::uint64_t fingerprint(std::size_t deepest);

/// Has the main thread run `source`, which must last, before its next line of Python. It needs no GIL.
void run_soon(const char* source);

}  // namespace corral::python
