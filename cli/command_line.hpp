// The command's grammar. It drives parsing, --help, the manual page and completion.
#pragma once

#include <CLI/CLI.hpp>

namespace corral::cli {

/// `parse_command_line` then runs the chosen verb, which leaves its exit status in `status`.
void define_command_line(CLI::App& app, int& status);

/// Throws CLI::ParseError, also for --help and --version.
void parse_command_line(CLI::App& app, std::vector<std::string> arguments);

}  // namespace corral::cli
