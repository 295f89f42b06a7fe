#include "shim/system/own_thread.hpp"

#include <dlfcn.h>

#include <csignal>
#include <memory>

#include "shim/system/loader.hpp"

namespace corral {

int create_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*), void* argument) {
  static constinit std::atomic<void*> next{nullptr};
  if (next.load(std::memory_order_relaxed) == nullptr) next = plain_dlsym(RTLD_NEXT, "pthread_create");
  return reinterpret_cast<decltype(&pthread_create)>(next.load())(thread, attributes, routine, argument);
}

int start_own_thread(const char* name, std::function<void()> body) {
  using Task = std::pair<const char*, std::function<void()>>;
  const auto run = [](void* pointer) -> void* {
    const std::unique_ptr<Task> task(static_cast<Task*>(pointer));
    pthread_setname_np(pthread_self(), task->first);
    is_own_thread = true;
    task->second();
    return nullptr;
  };
  auto* task = new Task(name, std::move(body));
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  // Through the door, since a sanitizer that stands before it must know of every thread.
  starts_own_thread = true;
  const int error = pthread_create(&thread, nullptr, run, task);
  starts_own_thread = false;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) return pthread_detach(thread);
  delete task;
  return error;
}

}  // namespace corral
