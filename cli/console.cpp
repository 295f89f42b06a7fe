#include "cli/console.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "cli/output.hpp"
#include "host/files.hpp"
#include "report/text.hpp"

namespace corral::cli {

void complain(std::string_view text) { host::write_all(STDERR_FILENO, "corral: " + report::printable(text) + '\n'); }

void write_output(std::string_view text) { Output("-", "").write(text); }

std::string shell_quoted(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::strchr("/._-+=:,%@", letter) != nullptr;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + '\'';
}

}  // namespace corral::cli
