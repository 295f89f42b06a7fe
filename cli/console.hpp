// How the command speaks: results, complaints and exit statuses.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace corral::cli {

inline constexpr int status_ok = 0;
inline constexpr int status_failed = 1;
inline constexpr int status_unusable = 2;

/// Input or arguments that cannot be used. Left uncaught, it is one line on stderr and `status_unusable`.
struct Unusable : std::runtime_error {
  using std::runtime_error::runtime_error;
  Unusable(const std::string& path, const std::string& cause) : std::runtime_error(path + ": " + cause) {}
};

/// One line on stderr, made safe for a terminal.
void complain(std::string_view text);

/// To stdout. Throws Unusable.
void write_output(std::string_view text);

/// `word` as it must be typed in a shell.
std::string shell_quoted(std::string_view word);

}  // namespace corral::cli
