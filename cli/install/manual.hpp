// The manual page, made from the command's grammar.
#pragma once

#include <CLI/CLI.hpp>

namespace corral::cli {

/// In the man(7) language.
std::string manual_page(const CLI::App& app);

}  // namespace corral::cli
