// Seeing a call as the person who wrote it does: by the runtime's name for it, and without the runtime's frames.
#pragma once

#include "report/finding.hpp"

namespace corral::report {

/// Whether `path` is the shared library called `name`, of any version. `name` has no .so, and may be a shell pattern.
/// One that starts with a package's directory, as "jaxlib/*" does, covers the libraries under that.
bool is_module(std::string_view path, std::string_view name);

/// The driver and the C and C++ libraries, whose frames tell nobody anything.
bool is_system_library(std::string_view module);

/// Removes the CUDA runtime's frames from the top of `frames`, and returns the cudaXxx function among them, if any.
/// Where there is no symbol to go by, the first `unnamed` frames are taken to be the runtime's.
std::string drop_runtime_frames(std::vector<Frame>& frames, std::size_t unnamed);

/// Whether the runtime's function of that name frees or destroys something.
inline bool gives_back(std::string_view function) {
  return function.starts_with("cudaFree") || function.ends_with("Destroy");
}

/// "cuMemAlloc" gives "cudaMalloc".
std::string runtime_name(std::string_view driver_call);

}  // namespace corral::report
