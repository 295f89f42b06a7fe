#include "report/libraries.hpp"

#include <algorithm>

#include "report/runtime_frames.hpp"

namespace corral::report {

Library library_of(std::span<const Frame> frames) {
  const auto caller = std::find_if(frames.begin(), frames.end(), [](const Frame& frame) {
    return !is_system_library(frame.module) && frame.module.find("/libcudart") == std::string::npos;
  });
  if (caller == frames.end()) return Library::unknown;
  for (const LibraryRow& library : libraries) {
    for (const std::string_view path : library.paths) {
      if (!path.empty() && caller->module.find(path) != std::string::npos) return Library(&library - libraries.data());
    }
  }
  return Library::program;
}

}  // namespace corral::report
