// A preload that keeps track of threads, as a sanitizer does. It prints "detached: 1" for a thread that it saw start,
// and 0 for any other.

#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>

namespace {
thread_local pthread_t latest{};
}

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*),
                              void* argument) noexcept {
  static const auto next = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  const int error = next(thread, attributes, routine, argument);
  latest = *thread;
  return error;
}

extern "C" int pthread_detach(pthread_t thread) noexcept {
  static const auto next = reinterpret_cast<decltype(&pthread_detach)>(dlsym(RTLD_NEXT, "pthread_detach"));
  std::printf("detached: %d\n", pthread_equal(thread, latest) != 0 ? 1 : 0);
  return next(thread);
}
