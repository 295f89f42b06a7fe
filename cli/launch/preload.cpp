#include "cli/launch/launch.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "cli/console.hpp"
#include "host/files.hpp"

namespace corral::cli {
namespace {

std::string variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::string own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::string find_library(const std::string& given) {
  namespace fs = std::filesystem;
  if (!given.empty()) {
    const auto start = host::read_file(given, 4);
    if (!start) throw Unusable(given, "cannot be read: " + host::error_text(errno));
    if (*start != "\177ELF") throw Unusable(given, "is not a shared library");
    return fs::absolute(given);
  }
  const fs::path here = fs::path(own_executable()).parent_path();
  const fs::path installed = (here / fs::path(CORRAL_LIBDIR).lexically_relative(CORRAL_BINDIR)).lexically_normal();
  for (const fs::path& directory : {installed, here.parent_path() / "shim"}) {
    if (fs::exists(directory / "libcorral.so")) return directory / "libcorral.so";
  }
  throw Unusable(fmt::format("there is no libcorral.so in {}; name it with --library", installed.string()));
}

void preload(const std::string& library) {
  const std::string others = variable_or_empty("LD_PRELOAD");
  if (others.find(library) != std::string::npos) return;
  if (others.find("libcorral.so") != std::string::npos) {
    return complain("LD_PRELOAD names a libcorral.so already; that one is used");
  }
  if (library.find(':') != std::string::npos) throw Unusable(library, "cannot be preloaded from a path with a colon");

  // LD_PRELOAD is split at spaces too, and has no way to escape them. LD_LIBRARY_PATH is not.
  std::string entry = library;
  if (library.find(' ') != std::string::npos) {
    const std::filesystem::path path = library;
    const std::string searched = variable_or_empty("LD_LIBRARY_PATH");
    setenv("LD_LIBRARY_PATH", (searched + (searched.empty() ? "" : ":") + path.parent_path().string()).c_str(), 1);
    entry = path.filename();
  }
  setenv("LD_PRELOAD", (entry + (others.empty() ? "" : ":") + others).c_str(), 1);
}

}  // namespace corral::cli
