#include "report/libraries.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "report/runtime_frames.hpp"

namespace corral::report {

bool is_module(std::string_view path, std::string_view name) {
  const std::size_t file = path.rfind('/') + 1;
  std::size_t end = path.find(".so.", file);
  if (end == std::string_view::npos && !path.ends_with(".so")) return false;
  end = std::min(end, path.size() - 3);
  // A wheel's copy of a library has a hash after its name: libcublas-0a1b2c3d.so.12.
  if (end - file > 9 && path[end - 9] == '-' && path.find_first_not_of("0123456789abcdef", end - 8) == end) end -= 9;
  const auto matches = [&](const std::string& pattern, std::size_t begin) {
    return fnmatch(pattern.c_str(), std::string(path.substr(begin, end - begin)).c_str(), 0) == 0;
  };
  if (name.find('/') == std::string_view::npos) return matches(std::string(name), file);
  // An environment is often named after a package.
  const std::size_t packages = path.rfind("-packages/");
  return packages != std::string_view::npos ? matches("-packages/" + std::string(name), packages)
                                            : matches("*/" + std::string(name), 0);
}

Library library_of(std::span<const Frame> frames) {
  const auto caller = std::find_if(frames.begin(), frames.end(), [](const Frame& frame) {
    return !is_system_library(frame.module) && !is_module(frame.module, "libcudart");
  });
  if (caller == frames.end()) return Library::unknown;
  for (const LibraryRow& library : libraries) {
    for (const std::string_view file : library.files) {
      if (!file.empty() && is_module(caller->module, file)) return Library(&library - libraries.data());
    }
  }
  return Library::program;
}

}  // namespace corral::report
