#include "cli/console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "host/files.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

void write_to(const std::string& path, const std::string& name, const std::function<void(std::ostream&)>& write) {
  std::ofstream file;
  if (path != "-") file.open(path, std::ios::binary);
  std::ostream& stream = path == "-" ? std::cout : file;
  if (stream) write(stream);
  if (!stream.flush())
    throw Unusable(path == "-" ? "standard output" : name, "cannot be written: " + host::error_text(errno));
}

/// From now on, a signal that ends the process removes this file first.
void remove_on_signal(const std::string& path) {
  static std::array<char, PATH_MAX> doomed{};
  doomed[path.copy(doomed.data(), doomed.size() - 1)] = '\0';
  const auto remove_and_die = [](int signal) {
    unlink(doomed.data());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, remove_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

}  // namespace

void complain(std::string_view text) { host::write_all(STDERR_FILENO, "corral: " + report::printable(text) + '\n'); }

void write_output(std::string_view text, const std::string& path) {
  write_to(path, path, [&](std::ostream& stream) { stream << text; });
}

void stream_output(const std::function<void(std::ostream&)>& write, const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (path == "-" || (fs::exists(status) && !fs::is_regular_file(status))) return write_to(path, path, write);
  const std::string partial = fmt::format("{}.{}.partial", path, getpid());
  remove_on_signal(partial);
  try {
    write_to(partial, path, write);
    fs::rename(partial, path);
  } catch (const std::exception&) {
    fs::remove(partial, ignored);
    throw;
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

}  // namespace corral::cli
