// The command's grammar. It drives parsing, --help, the manual page and completion.
#pragma once

#include <CLI/CLI.hpp>

namespace corral::cli {

/// Parsing then runs the chosen verb, which leaves its exit status in `status`.
void define_command_line(CLI::App& app, int& status);

}  // namespace corral::cli
