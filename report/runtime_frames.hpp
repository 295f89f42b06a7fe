// Seeing a call as the person who wrote it does: by the runtime's name for it, and without the runtime's frames.
#pragma once

#include "report/finding.hpp"

namespace corral::report {

/// The driver and the C and C++ libraries, whose frames tell nobody anything.
bool is_system_library(std::string_view module);

/// Removes the CUDA runtime's frames from the top of `frames`, and returns the cudaXxx function among them, if any.
/// Where there is no symbol to go by, the first `unnamed` frames are taken to be the runtime's.
std::string drop_runtime_frames(std::vector<Frame>& frames, std::size_t unnamed);

/// "cuMemAlloc" gives "cudaMalloc".
std::string runtime_name(std::string_view driver_call);

}  // namespace corral::report
