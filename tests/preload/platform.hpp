// Where the tests run: on the simulator, or with TEST_PLATFORM=gpu on a real GPU.
#pragma once

#include <string>

#include "tests/preload/report.hpp"

namespace preload {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

bool on_gpu();

/// Skips the test for this reason if `condition` holds, and returns `condition`.
bool skipped(bool condition, const std::string& reason);

/// Whether the build is for another processor, and runs under TEST_EMULATOR.
bool emulated();

/// Skips a test that needs this machine's own programs or libraries, if so.
bool skipped_under_emulator();

/// Skips a test that should run on a GPU where it cannot. Every test tagged [gpu] starts with this.
bool skipped_without_gpu();

/// The scenarios of tests/programs for this platform, with the "static" or the "shared" runtime.
std::string scenarios(const std::string& linkage = "static");

/// Another program or library of tests/programs.
std::string test_program(const std::string& name);

std::string shim();

/// The colon-separated paths in an environment variable.
Strings paths_in(const char* variable);

}  // namespace preload
