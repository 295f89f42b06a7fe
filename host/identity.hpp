// Which process this is, for a person reading many reports of one job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace corral::host {

/// The process as placeholders see it.
struct Surroundings {
  std::vector<std::string> environment;  ///< NAME=value.
  std::string host;
  int pid = 0;

  static Surroundings of_this_process();

  /// None where the variable is not set.
  std::optional<std::string> variable(std::string_view name) const;

  /// The step, if srun started this process as a task. A batch script has none, though it has SLURM_PROCID.
  std::optional<int> slurm_step() const;
};

struct Identity {
  int pid = 0;
  int parent_pid = 0;
  std::string command;
  std::string host;
  std::optional<int> rank;
  std::optional<int> local_rank;
  std::string run;     ///< The same for all processes that one preloaded command started.
  double started = 0;  ///< Seconds since 1970.
  Time elapsed{};
  int driver_version = 0;
};

/// Everything but the times and the driver's version.
Identity identify(const Surroundings& surroundings, bool record_args);

/// The whole command line; or only the program and, after an interpreter, its script or module.
std::string describe_command(const std::vector<std::string_view>& arguments, bool whole);

/// As a worker does that a program has started of itself.
bool runs_its_parents_program();

/// The calling thread's, as the kernel numbers it.
int thread_id();

}  // namespace corral::host
