#include "tests/support/run.hpp"

#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace support {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> environment_with(const Environment& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!text.starts_with("CORRAL_") && !added.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : added) entries.push_back(std::string(name).append("=").append(value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::transform(texts.begin(), texts.end(), pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

int processor_of(const std::string& path) {
  Elf64_Ehdr header{};
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&header), sizeof header);
  return header.e_machine;
}

/// Under the emulator, if the program is one for its processor.
Command emulated_if_needed(Command command, const Scratch& links) {
  const char* emulator = std::getenv("TEST_EMULATOR");
  const std::string program = command.arguments[0];
  if (emulator == nullptr || processor_of(program) != processor_of(in_build("shim/libcorral.so"))) return command;
  // The kernel names a process for the file that it runs.
  const fs::path link = fs::path(links.path()) / fs::path(program).filename();
  fs::create_symlink(emulator, link);
  std::vector<std::string> before{link};
  if (const auto preload = command.environment.extract("LD_PRELOAD"))
    before.insert(before.end(), {"-E", "LD_PRELOAD=" + preload.mapped()});
  command.arguments.insert(command.arguments.begin(), before.begin(), before.end());
  return command;
}

int start(const Command& command, const Scratch& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, streams.write("in", command.input).c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, streams.write("out", "").c_str(), O_WRONLY | O_APPEND, 0);
  posix_spawn_file_actions_addopen(&actions, 2, streams.write("err", "").c_str(), O_WRONLY | O_APPEND, 0);
  posix_spawn_file_actions_addchdir_np(&actions,
                                       (command.directory.empty() ? streams.path() : command.directory).c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = environment_with(command.environment);
  int pid = 0;
  const int error = posix_spawnp(&pid, arguments[0].c_str(), &actions, &attributes, pointers_to(arguments).data(),
                                 pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), arguments[0]);
  return pid;
}

}  // namespace

Scratch::Scratch() : path_(fs::temp_directory_path() / "corral-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& text) const {
  const fs::path file = fs::path(path_) / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << text;
  return file;
}

std::vector<std::string> Scratch::files(const std::string& ending) const {
  std::vector<std::string> paths;
  for (const auto& entry : fs::directory_iterator(path_)) {
    if (entry.path().string().ends_with(ending)) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

Outcome run(const Command& command) {
  const Scratch streams;
  Outcome outcome{.pid = start(emulated_if_needed(command, streams), streams)};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(command.patience_seconds);
  if (command.while_running) command.while_running(outcome.pid);

  int status = 0;
  while (waitpid(outcome.pid, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) outcome.timed_out = kill(-outcome.pid, SIGKILL) == 0;
    usleep(1000);
  }
  outcome.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  outcome.out = read_text(streams.path() + "/out");
  outcome.err = read_text(streams.path() + "/err");
  return outcome;
}

std::string read_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

bool on_path(const std::string& program) { return run({{"sh", "-c", "command -v \"$0\"", program}}).status == 0; }

bool has_gpu() {
  static const bool found = run({{"sh", "-c", "nvidia-smi -L | grep -q ^GPU"}}).status == 0;
  return found;
}

std::string in_build(const std::string& relative) {
  const char* other = std::getenv("TEST_BUILD");
  return (other != nullptr ? other : BUILD_DIRECTORY) + ('/' + relative);
}

std::string in_source(const std::string& relative) { return SOURCE_DIRECTORY "/" + relative; }

}  // namespace support
