#include "tests/preload/platform.hpp"

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "tests/support/catch.hpp"
#include "tests/support/run.hpp"

namespace preload {

bool on_gpu() { return paths_in("TEST_PLATFORM") == Strings{"gpu"}; }

bool skipped(bool condition, const std::string& reason) {
  if (condition) support::skip(reason);
  return condition;
}

bool emulated() { return !paths_in("TEST_EMULATOR").empty(); }

bool skipped_under_emulator() { return skipped(emulated(), "it needs more than qemu and the cross build"); }

bool skipped_without_gpu() {
  if (!on_gpu()) return false;
  if (skipped(sanitized, "NVIDIA's driver does not run under sanitizers")) return true;
  if (skipped(!std::filesystem::exists(scenarios()), "the GPU programs were not built: they need nvcc")) return true;
  return skipped(!support::has_gpu(), "no GPU");
}

std::string scenarios(const std::string& linkage) {
  return test_program((on_gpu() ? "scenarios-gpu-" : "scenarios-sim-") + linkage);
}

std::string test_program(const std::string& name) { return support::in_build("tests/programs/" + name); }

std::string shim() {
  const char* other = std::getenv("TEST_LIBRARY");
  return other != nullptr ? other : support::in_build("shim/libcorral.so");
}

Strings paths_in(const char* variable) {
  const char* value = std::getenv(variable);
  std::istringstream text(value ? value : "");
  Strings paths;
  for (std::string path; std::getline(text, path, ':');) {
    if (!path.empty()) paths.push_back(path);
  }
  return paths;
}

}  // namespace preload
