// The library keeps to itself, and a process without CUDA cannot tell that it is there.

#include <algorithm>
#include <set>
#include <sstream>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

/// The last word of each line that has `marker` in it.
Strings last_words(const std::string& text, const std::string& marker) {
  Strings words;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(marker) != std::string::npos) words.push_back(line.substr(line.rfind(' ') + 1));
  }
  return words;
}

Run check_unchanged(const Command& command) {
  const Run plain = succeed(without_corral(command));
  Run run = succeed(command);
  INFO(run.description);
  CHECK(run.out == plain.out);
  CHECK(run.err == plain.err);
  CHECK(run.files == plain.files);
  return run;
}

TEST_CASE("the library exports its hooks and its own functions, and nothing else", "[sealing]") {
  if (skipped(!support::on_path("nm"), "no nm")) return;
  const Strings names = last_words(succeed({{"nm", "-D", "--defined-only", shim()}}).out, " ");
  const std::set<std::string> others{
      "dlsym", "dlclose", "abort", "_exit", "_Exit", "pthread_create", "__asan_default_options"};
  for (const std::string& name : names) {
    INFO(name);
    const bool is_hook = name.starts_with("cu") && std::isupper(name[2]) != 0;
    const bool is_pytorchs = name.starts_with("_ZN3c10") || name.starts_with("_ZN2at") || name.starts_with("_ZN5torch");
    CHECK((is_hook || is_pytorchs || name.starts_with("corral_") || others.contains(name)));
  }
  CHECK(std::count(names.begin(), names.end(), "cuMemAlloc_v2") == 1);
}

TEST_CASE("the library needs only libc's own libraries and libgcc_s", "[sealing]") {
  if (skipped(sanitized, "a sanitizer brings its own") || skipped(!support::on_path("objdump"), "no objdump")) return;
  const std::set<std::string> allowed{"libc.so.6",  "libm.so.6",     "libdl.so.2",           "libpthread.so.0",
                                      "librt.so.1", "libgcc_s.so.1", "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"};
  for (const std::string& name : last_words(succeed({{"objdump", "-p", shim()}}).out, "NEEDED")) {
    INFO(name);
    CHECK(allowed.contains(name));
  }
}

TEST_CASE("a process that never uses CUDA writes and prints nothing, whatever the settings", "[sealing]") {
  const Environment talkative{{"CORRAL_LOG", "trace"},     {"CORRAL_DUMP", "all"},    {"CORRAL_TRACE", "calls.csv"},
                              {"CORRAL_FREE", "nonsense"}, {"CORRAL_SIGNAL", "USR1"}, {"CORRAL_LOG_FILE", "log"}};
  check_unchanged(preloaded({test_program("scenarios-plain"), "nothing"}, talkative));
  check_unchanged(steps("thread { say=linked }", talkative));
  check_unchanged(steps("handlers"));
}

TEST_CASE("a program that probes for CUDA without a driver finds nothing, and dlerror says so", "[sealing]") {
  const Run run = check_unchanged(preloaded({test_program("scenarios-plain"), "probe-for-cuda"}));
  CHECK(run.printed("cuMemAlloc_v2 in every library") == Strings{"missing, an error that names it"});
  CHECK(run.printed("getpid in every library") == Strings{"found, no error"});
}

TEST_CASE("a plugin's own look-ups still start from the plugin", "[sealing]") {
  const Run run =
      check_unchanged(preloaded({test_program("scenarios-plain"), "local-plugin", test_program("liblocal-plugin.so")}));
  CHECK(run.printed("sees itself") == Strings{"yes"});
  CHECK(run.printed("comes after itself") == Strings{"no"});
}

TEST_CASE("a machine without a GPU gives the same error as it does without corral", "[sealing]") {
  const Command command = steps("try-malloc=1K", {{"CUDA_VISIBLE_DEVICES", ""}});
  const Run run = succeed(command);
  CHECK(run.out == succeed(without_corral(command)).out);
  CHECK(run.printed("malloc") != Strings{"0"});
  CHECK(run.err == nothing);
}

TEST_CASE("a shell, Python, git and a compiler run unchanged", "[sealing]") {
  if (skipped(sanitized, "they are not built with the sanitizer") || skipped_under_emulator()) return;
  const std::vector<Strings> commands{
      {"sh", "-c", "echo one | tr a-z A-Z; (echo two >&2); ls /proc/self/fd > descriptors"},
      {"python3", "-c",
       "import ctypes, threading\n"
       "print(hasattr(ctypes.CDLL(None), 'cuMemAlloc_v2'))\n"
       "threading.Thread(target=print, args=[ctypes.CDLL('libm.so.6').ilogb(ctypes.c_double(8))]).start()"},
      {"git", "hash-object", support::in_source("meson.build")},
      {"c++", "-xc", "-", "-shared", "-o", "answer.so"},
  };
  for (const Strings& arguments : commands) {
    if (skipped(!support::on_path(arguments[0]), "no " + arguments[0])) continue;
    Command command = preloaded(arguments);
    command.input = "int answer(void) { return 42; }";
    check_unchanged(command);
  }
}

}  // namespace
}  // namespace preload
