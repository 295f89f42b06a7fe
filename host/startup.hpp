// How the process stood when the library was loaded, and the clocks that count from then.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <ctime>

#include "base/units.hpp"

namespace corral {

struct Startup {
  bool taken = false;
  Time monotonic{};
  Time wall{};
  bool has_stderr = false;
  struct stat stderr_file {};
  std::array<char, PATH_MAX> directory{};  ///< Relative paths in settings start here, wherever the program goes.
};

[[gnu::visibility("hidden")]] inline constinit Startup startup;

inline Time read_clock(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Time(time.tv_nsec);
}

/// Does nothing the second time. Another library's constructor may call CUDA before ours has run.
inline void take_startup() {
  if (startup.taken) return;
  startup.taken = true;
  startup.monotonic = read_clock(CLOCK_MONOTONIC_COARSE);
  startup.wall = read_clock(CLOCK_REALTIME);
  startup.has_stderr = fstat(STDERR_FILENO, &startup.stderr_file) == 0;
  if (getcwd(startup.directory.data(), startup.directory.size()) == nullptr) startup.directory[0] = '\0';
}

/// Good to a few milliseconds, and cheap enough for every call.
inline Time now() { return read_clock(CLOCK_MONOTONIC_COARSE) - startup.monotonic; }

inline Time precise_now() { return read_clock(CLOCK_MONOTONIC) - startup.monotonic; }

}  // namespace corral
