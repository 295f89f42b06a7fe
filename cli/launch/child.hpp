// Running a program as if this process were not there between it and its caller.
#pragma once

#include <string>
#include <vector>

#include "cli/launch/descendants.hpp"

namespace corral::cli {

struct Ending {
  int pid = 0;
  int status = 0;  ///< As a shell gives it.
  int signal = 0;
  int start_error = 0;  ///< The errno, if the program never ran.
  Descendants descendants;
};

/// The program inherits the environment, descriptors and signal dispositions, and is sent the signals that this
/// process is sent, but for those that it gets anyway. Those signals stay blocked afterwards.
Ending run_child(const std::vector<std::string>& command);

/// Ends this process by `signal`, without a core file to be mistaken for the program's.
[[noreturn]] void die_by(int signal);

}  // namespace corral::cli
