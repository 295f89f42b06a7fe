// Verbs for what a process does besides CUDA: files, children, libraries, and ways to end.

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "tests/programs/steps/script.hpp"

namespace scenario::steps {
namespace {

bool file_holds(const std::string& path, const std::string& part) {
  const std::ifstream file(path);
  std::ostringstream text;
  text << file.rdbuf();
  return file && text.str().find(part) != std::string::npos;
}

/// `await=FILE` or `await=FILE:TEXT`, where FILE may be `stderr`. A body runs again and again meanwhile.
void await(const Step& step) {
  const std::size_t colon = step.value.find(':');
  const std::string name = step.value.substr(0, colon);
  const std::string part = colon == std::string::npos ? "" : step.value.substr(colon + 1);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!file_holds(name == "stderr" ? "/proc/self/fd/2" : name, part)) {
    must(std::chrono::steady_clock::now() > deadline);
    step.run_body();
    usleep(5000);
  }
}

/// Tells apart the versions of a file that is replaced as a whole.
void show_version(const Step& step) {
  struct stat status {};
  must(stat(step.value.c_str(), &status));
  show("version", status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
}

/// Shows a figure of /proc/self/status, in bytes.
void show_memory(const char* name, const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != key;) continue;
  long long kibibytes = 0;
  status >> kibibytes;
  show(name, kibibytes * 1024);
}

void show_signal_handlers(const Step&) {
  int handled = 0;
  for (int number = 1; number <= SIGRTMAX; ++number) {
    struct sigaction action {};
    handled += sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_DFL ? 1 : 0;
  }
  show("handlers", handled);
}

void await_success(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  must(status);
}

[[maybe_unused]] bool others_sleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (task.path().filename() != std::to_string(gettid()) && !file_holds(task.path() / "status", "State:\tS"))
      return false;
  }
  return true;
}

void in_fork(const Step& step) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // A sanitizer's own locks do not survive a fork, and any thread that runs may have one.
  do usleep(20'000);
  while (!others_sleep());
#endif
  const pid_t child = fork();
  if (child != 0) return await_success(child);
  step.run_body();
  _exit(0);
}

std::array<char*, 4> command_for(const Step& step) {
  return {const_cast<char*>("scenarios"), const_cast<char*>("steps"), const_cast<char*>(step.body_text.c_str())};
}

void in_spawned_process(const Step& step) {
  pid_t child = 0;
  must(posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, command_for(step).data(), environ));
  await_success(child);
}

void replace_process(const Step& step) { must(execv("/proc/self/exe", command_for(step).data())); }

void at_exit(const Step& step) {
  must(on_exit([](int, void* given) { static_cast<const Step*>(given)->run_body(); }, const_cast<Step*>(&step)));
}

/// The file takes the lowest free descriptor, and stays open.
void open_file(const Step& step) { show("descriptor", open(step.value.c_str(), O_WRONLY | O_CREAT, 0600)); }

void* latest_library = nullptr;

void load_library(const Step& step) {
  latest_library = dlopen(step.value.c_str(), RTLD_NOW);
  must(latest_library == nullptr);
}

/// As setproctitle does: moves the environment, and writes over where it was.
void overwrite_environment(const Step&) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    char* original = std::exchange(*entry, strdup(*entry));
    std::memset(original, 0, std::strlen(original));
  }
}

const Vocabulary process_verbs{
    {"await", await},
    {"version", show_version},
    {"resident", [](const Step&) { show_memory("resident", "VmRSS:"); }},
    {"most-resident", [](const Step&) { show_memory("most resident", "VmHWM:"); }},
    {"handlers", show_signal_handlers},
    {"fork", in_fork},
    {"spawn", in_spawned_process},
    {"exec", replace_process},
    {"at-exit", at_exit},
    {"open", open_file},
    {"touch", [](const Step& step) { std::ofstream(step.value).flush(); }},
    {"close", [](const Step& step) { close(step.integer()); }},
    {"close-from", [](const Step& step) { closefrom(step.integer()); }},
    {"chdir", [](const Step& step) { must(chdir(step.value.c_str())); }},
    {"visible", [](const Step& step) { setenv("CUDA_VISIBLE_DEVICES", step.value.c_str(), 1); }},
    {"unset", [](const Step& step) { unsetenv(step.value.c_str()); }},
    {"load", load_library},
    {"unload", [](const Step&) { must(dlclose(latest_library)); }},
    {"set-title", overwrite_environment},
    {"write", [](const Step& step) { std::ofstream(step.value) << "the program's own"; }},
    {"call", [](const Step& step) { reinterpret_cast<void (*)()>(dlsym(latest_library, step.value.c_str()))(); }},
    {"signal", [](const Step& step) { kill(getpid(), step.integer()); }},
    {"alarm", [](const Step& step) { alarm(step.integer()); }},
    {"abort", [](const Step&) { std::abort(); }},
    {"exit", [](const Step& step) { std::exit(step.integer()); }},
    {"_exit", [](const Step& step) { _exit(step.integer()); }},
    {"vanish", [](const Step& step) { syscall(SYS_exit_group, step.integer()); }},  // As if it were killed.
};

}  // namespace
}  // namespace scenario::steps
