#include "cli/output.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

#include "cli/console.hpp"
#include "host/files.hpp"
#include "host/output_file.hpp"

namespace corral::cli {
namespace {

/// How each format begins as corral writes it, and as the tools that it is for do not. These are shell patterns.
bool starts_as(std::string_view format, std::string_view head) {
  static const std::map<std::string_view, const char*> beginnings{
      {"html", "<!DOCTYPE html>\n<html lang=en>\n*<title>corral: *"},
      {"perfetto", "{\"traceEvents\": \\[\n{\"ph\":\"[iCM]\",\"name\":*"},
      {"pytorch", "?\x04}(X\x08???segments](*"},
      {"folded", "GPU [0-9]*;*"},
      {"rmm", "Thread,Time,Action,Pointer,Size,Stream\n*,0x00*"},
      {"prometheus", "# HELP corral_*"},
  };
  if ((format == "perfetto" && head == "{\"traceEvents\": [\n\n]}\n") ||
      (format == "rmm" && head == "Thread,Time,Action,Pointer,Size,Stream\n"))
    return true;  // It holds no event.
  std::string text(head);
  std::replace(text.begin(), text.end(), '\0', ' ');
  return fnmatch(beginnings.at(format), text.c_str(), 0) == 0;
}

void write_to(const std::string& path, const std::string& name, const std::function<void(std::ostream&)>& write) {
  std::ofstream file;
  if (path != "-") file.open(path, std::ios::binary);
  std::ostream& stream = path == "-" ? std::cout : file;
  if (stream) write(stream);
  if (!stream.flush()) throw Unusable(name, "cannot be written: " + host::error_text(errno));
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

Output::Output(std::string path, std::string_view format) : path_(std::move(path)) {
  if (path_ == "/dev/stdout") path_ = "-";
  if (path_ != "-" && host::holds_other_data(path_, [&](std::string_view head) { return starts_as(format, head); }))
    throw Unusable(path_, fmt::format("is not corral's {} output, and is left as it is; give another -o", format));
}

void Output::write(std::string_view text) const {
  write([&](std::ostream& stream) { stream << text; });
}

void Output::write(const std::function<void(std::ostream&)>& write) const {
  namespace fs = std::filesystem;
  if (path_ == "-") return write_to(path_, "standard output", write);
  std::error_code ignored;
  if (host::OutputFile::names_stream(path_) || fs::is_symlink(path_, ignored)) return write_to(path_, path_, write);
  const std::string partial = fmt::format("{}.{}.partial", path_, getpid());
  remove_on_signal(partial);
  try {
    write_to(partial, path_, write);
    if (const int error = host::move_over(partial, path_))
      throw Unusable(path_, "cannot be written: " + host::error_text(error));
  } catch (const std::exception&) {
    fs::remove(partial, ignored);
    throw;
  }
}

}  // namespace corral::cli
