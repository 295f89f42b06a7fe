#include "host/startup.hpp"

#include <unistd.h>

namespace corral {

constinit Startup startup;

void take_startup() {
  if (startup.taken) return;
  startup.taken = true;
  startup.monotonic = read_clock(CLOCK_MONOTONIC_COARSE);
  startup.wall = read_clock(CLOCK_REALTIME);
  startup.has_stderr = fstat(STDERR_FILENO, &startup.stderr_file) == 0;
  if (getcwd(startup.directory.data(), startup.directory.size()) == nullptr) startup.directory[0] = '\0';
}

}  // namespace corral
