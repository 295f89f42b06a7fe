// Somebody else's preload, which passes calls on with RTLD_NEXT: to itself, for ever, if dlsym mistakes who asks.

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>

namespace {

template <class Function>
Function* announce_and_find(const char* name) {
  std::printf("passed on: %s\n", name);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

int chdir(const char* path) { return announce_and_find<decltype(chdir)>("chdir")(path); }

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*), void* argument) {
  return announce_and_find<decltype(pthread_create)>("pthread_create")(thread, attributes, start, argument);
}

int cuMemFree_v2(unsigned long long address) {
  return announce_and_find<decltype(cuMemFree_v2)>("cuMemFree_v2")(address);
}

}  // extern "C"
