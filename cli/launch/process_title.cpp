#include "cli/launch/process_title.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace corral::cli {
namespace {

constinit std::span<char> command_line;

/// glibc gives constructors the arguments of main.
[[gnu::constructor]] void find_command_line(int count, char** arguments) {
  if (count > 0) command_line = {arguments[0], arguments[count - 1] + std::strlen(arguments[count - 1])};
}

}  // namespace

void set_process_title(std::string_view title) {
  std::fill(command_line.begin(), command_line.end(), '\0');
  title.copy(command_line.data(), command_line.size());
}

}  // namespace corral::cli
