// Completion for bash, made from the command's grammar.
#pragma once

#include <CLI/CLI.hpp>

namespace corral::cli {

std::string bash_completion(const CLI::App& app);

}  // namespace corral::cli
