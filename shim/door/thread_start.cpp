#include "shim/door/thread_start.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "shim/door/loader.hpp"
#include "shim/process.hpp"

namespace corral::door {
namespace {

constinit thread_local const Origin* this_origin = nullptr;

struct Start {
  void* (*routine)(void*);
  void* argument;
  Origin origin;

  ~Start() {
    if (this_origin == &origin) this_origin = nullptr;
  }
};

void* run_thread(void* pointer) {
  const std::unique_ptr<Start> start(static_cast<Start*>(pointer));
  this_origin = &start->origin;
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
    start->origin.context = Binder::heritage();
    start->origin.pid = getpid();
  }
  return start;
}

int create_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*), void* argument) {
  static constinit std::atomic<void*> next{nullptr};
  if (next.load(std::memory_order_relaxed) == nullptr) next = next_dlsym(RTLD_NEXT, "pthread_create");
  return reinterpret_cast<decltype(&pthread_create)>(next.load())(thread, attributes, routine, argument);
}

}  // namespace

const Origin* origin_of_this_thread() { return this_origin; }

int start_own_thread(const char* name, std::function<void()> body) {
  using Task = std::pair<const char*, std::function<void()>>;
  const auto run = [](void* pointer) -> void* {
    const std::unique_ptr<Task> task(static_cast<Task*>(pointer));
    pthread_setname_np(pthread_self(), task->first);
    task->second();
    return nullptr;
  };
  auto* task = new Task(name, std::move(body));
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = create_thread(&thread, nullptr, run, task);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) return pthread_detach(thread);
  delete task;
  return error;
}

}  // namespace corral::door

extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                                             void* (*routine)(void*), void* argument) noexcept {
  using namespace corral::door;
  Start* start = nullptr;
  try {
    start = prepare_start(routine, argument).release();
  } catch (const std::exception&) {
    return create_thread(thread, attributes, routine, argument);
  }
  const int error = create_thread(thread, attributes, run_thread, start);
  if (error != 0) delete start;
  return error;
}
