// The pthread_create door, which remembers where each thread came from.
#include <unistd.h>

#include <memory>

#include "shim/process/process.hpp"
#include "shim/system/deep_stack.hpp"
#include "shim/system/own_thread.hpp"

namespace corral::door {
namespace {

struct Start {
  void* (*routine)(void*);
  void* argument;
  Origin origin;

  ~Start() {
    if (Thread::origin == &origin) Thread::origin = nullptr;
  }
};

void* run_thread(void* pointer) {
  const std::unique_ptr<Start> start(static_cast<Start*>(pointer));
  Thread::origin = &start->origin;
  return start->routine(start->argument);
}

std::unique_ptr<Start> prepare_start(void* (*routine)(void*), void* argument) {
  auto start = std::make_unique<Start>();
  start->routine = routine;
  start->argument = argument;
  // A process that has not used CUDA is disturbed as little as can be: no look into its interpreter.
  const Process* process = Process::existing();
  if (process == nullptr || process->settings.stacks != settings::StackMode::off) {
    start->origin.stack = capture_stack(process != nullptr);
  }
  if (process != nullptr) {
    start->origin.context = Thread::context_to_inherit();
    start->origin.pid = getpid();
  }
  return start;
}

}  // namespace
}  // namespace corral::door

extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                                             void* (*routine)(void*), void* argument) noexcept {
  using namespace corral::door;
  if (corral::starts_own_thread) return corral::create_thread(thread, attributes, routine, argument);
  Start* start = nullptr;
  try {
    corral::DeepStack::run([&] { start = prepare_start(routine, argument).release(); });
  } catch (const std::exception&) {
    return corral::create_thread(thread, attributes, routine, argument);
  }
  const int error = corral::create_thread(thread, attributes, run_thread, start);
  if (error != 0) delete start;
  return error;
}
