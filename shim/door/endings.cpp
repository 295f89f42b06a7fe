// The doors of abort and _exit. Neither runs an exit handler. At _exit, by which multiprocessing's workers end,
// corral's thread writes the last report. And a program often aborts just after a pool has refused it a block: that
// thread gets the time to print and save that.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "shim/process/process.hpp"

namespace corral::door {
namespace {

// They may be called in a signal handler, or by the child of a vfork, so nothing is looked up then.
constinit std::atomic<void*> next_abort{nullptr}, next_exit{nullptr};

[[gnu::constructor]] void find_endings() {
  next_abort = plain_dlsym(RTLD_NEXT, "abort");
  next_exit = plain_dlsym(RTLD_NEXT, "_exit");
}

template <class... Arguments>
[[noreturn]] void end(const std::atomic<void*>& next, Arguments... arguments) {
  if (next == nullptr) find_endings();
  if (Process* process = Process::existing()) process->before_sudden_end(arguments...);
  reinterpret_cast<void (*)(Arguments...)>(next.load())(arguments...);
  __builtin_unreachable();
}

}  // namespace
}  // namespace corral::door

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" void abort() noexcept { corral::door::end(corral::door::next_abort); }
extern "C" void _exit(int status) { corral::door::end(corral::door::next_exit, status); }
extern "C" void _Exit(int status) noexcept { corral::door::end(corral::door::next_exit, status); }
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
