// The executable and the shared libraries: which one an address lies in, and at what function, file and line.
#pragma once

#include <atomic>
#include <map>
#include <span>

#include "base/locks.hpp"
#include "report/finding.hpp"

struct backtrace_state;

namespace corral {

/// A frame with module, offset and build id for each address. One in no module, such as JIT code, has only an offset.
std::vector<report::Frame> locate(std::span<const std::uintptr_t> addresses);

/// The file names of the loaded libraries among `wanted`, as `report::is_module` takes them.
std::vector<std::string> loaded_libraries(std::span<const std::string_view> wanted);

/// Whether a loaded library of that name has `text` among its constants.
bool module_has_text(std::string_view name, std::string_view text);

/// Rises when what is remembered of a place in the code may be stale: a module has been unloaded, so that an address
/// may come to lie in another; stacks have been given up; or a pool has been turned on or off.
inline constinit std::atomic<std::uint64_t> version_of_places{0};
void count_unloaded_modules();

std::string demangled(const char* symbol, std::size_t longest = 256);

/// Reads each module from its file, when first asked about it, so one that is no longer loaded works too.
class Symbols {
 public:
  /// While the module is loaded. If its file is replaced before it has been read, its frames get no symbols.
  void note_file(const report::Frame& place);

  /// Not thread-safe.
  /// One frame for each inlined call at `place`, innermost first, then the function that holds them.
  const std::vector<report::Frame>& at(const report::Frame& place);

 private:
  using Module = std::pair<std::string, std::string>;      // Its path and build id.
  using Version = std::pair<std::uint64_t, std::int64_t>;  // Of a file: its inode, and when it was written.

  static Version version_of(const std::string& path);
  bool is_unchanged(const Module& module);

  Mutex<> versions_mutex_;
  std::map<Module, Version> versions_;
  std::map<Module, backtrace_state*> modules_;
  std::map<std::pair<Module, std::uint64_t>, std::vector<report::Frame>> known_;
};

}  // namespace corral
