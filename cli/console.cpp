#include "cli/console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "host/files.hpp"
#include "report/text.hpp"

namespace corral::cli {

void complain(std::string_view text) { host::write_all(STDERR_FILENO, "corral: " + report::printable(text) + '\n'); }

void write_output(std::string_view text, const std::string& path) {
  std::ofstream file;
  if (path != "-") file.open(path, std::ios::binary);
  std::ostream& stream = path == "-" ? std::cout : file;
  if (!(stream << text << std::flush)) {
    throw Unusable(path == "-" ? "standard output" : path, "cannot be written: " + host::error_text(errno));
  }
}

void refuse_to_overwrite(const std::string& input, const std::string& output) {
  std::error_code missing;
  if (std::filesystem::equivalent(input, output, missing)) throw Unusable(output, "is the input; give another output");
}

std::string shell_quoted(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::strchr("/._-+=:,%@", letter) != nullptr;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + '\'';
}

Progress::~Progress() {
  if (line_is_open_) host::write_all(STDERR_FILENO, "\r\033[K");
}

void Progress::show(std::string_view step) {
  if (Clock::now() < next_) return;
  line_is_open_ = isatty(STDERR_FILENO) != 0;
  next_ = Clock::now() + std::chrono::milliseconds(line_is_open_ ? 100 : 5000);
  host::write_all(STDERR_FILENO, line_is_open_ ? fmt::format("\r\033[K{}", step) : fmt::format("corral: {}\n", step));
}

}  // namespace corral::cli
