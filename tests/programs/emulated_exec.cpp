// For a cross build. The kernel cannot run these programs, so one that starts itself again must do so through the
// emulator that TEST_EMULATOR names. These stand before libc's functions.

#include <dlfcn.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace {

/// `start` is given a path, arguments and an environment.
int through_emulator(const char* path, char* const* arguments, char* const* environment, auto start) {
  char* emulator = std::getenv("TEST_EMULATOR");
  if (emulator == nullptr) return start(path, arguments, environment);
  std::string program = std::filesystem::canonical(path), set_variable = "-E";
  std::vector<char*> words{emulator}, variables;
  for (; *environment != nullptr; ++environment) {
    if (std::string_view(*environment).starts_with("LD_PRELOAD=")) {
      words.insert(words.end(), {set_variable.data(), *environment});
    } else {
      variables.push_back(*environment);
    }
  }
  words.push_back(program.data());
  while (*++arguments != nullptr) words.push_back(*arguments);
  words.push_back(nullptr);
  variables.push_back(nullptr);
  return start(emulator, words.data(), variables.data());
}

}  // namespace

extern "C" int execv(const char* path, char* const* arguments) noexcept {
  return through_emulator(path, arguments, environ, execve);
}

extern "C" int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                           const posix_spawnattr_t* attributes, char* const* arguments, char* const* environment) {
  const auto spawn = reinterpret_cast<decltype(&posix_spawn)>(dlsym(RTLD_NEXT, "posix_spawn"));
  return through_emulator(path, arguments, environment, [&](const char* file, auto words, auto variables) {
    return spawn(child, file, actions, attributes, words, variables);
  });
}
