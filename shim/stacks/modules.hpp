// The executable and the shared libraries that are loaded now.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "report/finding.hpp"

namespace corral {

/// A frame with module, offset and build id for each address. One in no module, such as JIT code, has only an offset.
std::vector<report::Frame> locate(std::span<const std::uintptr_t> addresses);

/// The file names of the loaded libraries that start with one of `prefixes`.
std::vector<std::string> loaded_libraries(std::span<const std::string_view> prefixes);

}  // namespace corral
