// What is installed beside the command, and made from its grammar.
#pragma once

#include <CLI/CLI.hpp>

namespace corral::cli {

std::string bash_completion(const CLI::App& app);

/// In the man(7) language.
std::string manual_page(const CLI::App& app);

}  // namespace corral::cli
