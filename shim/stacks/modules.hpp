// The executable and the shared libraries: which one an address lies in, and at what function, file and line.
#pragma once

#include <map>
#include <span>

#include "report/finding.hpp"

struct backtrace_state;

namespace corral {

/// A frame with module, offset and build id for each address. One in no module, such as JIT code, has only an offset.
std::vector<report::Frame> locate(std::span<const std::uintptr_t> addresses);

/// The file names of the loaded libraries that start with one of `prefixes`.
std::vector<std::string> loaded_libraries(std::span<const std::string_view> prefixes);

std::string demangled(const char* symbol, std::size_t longest = 256);

/// Reads each module from its file, when first asked about it, so one that is no longer loaded works too.
/// Not thread-safe.
class Symbols {
 public:
  /// One frame for each inlined call at `place`, innermost first, then the function that holds them.
  const std::vector<report::Frame>& at(const report::Frame& place);

 private:
  std::map<std::string, backtrace_state*> modules_;
  std::map<std::pair<std::string, std::uint64_t>, std::vector<report::Frame>> known_;
};

}  // namespace corral
