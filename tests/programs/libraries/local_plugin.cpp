// A plugin whose look-ups depend on who asks: opened RTLD_LOCAL, only it can see its own symbols.

#include <dlfcn.h>

#include <cstdio>

extern "C" int look_around() {
  std::printf("sees itself: %s\n", dlsym(RTLD_DEFAULT, "look_around") ? "yes" : "no");
  std::printf("comes after itself: %s\n", dlsym(RTLD_NEXT, "look_around") ? "yes" : "no");
  std::printf("libc comes after it: %s\n", dlsym(RTLD_NEXT, "getpid") ? "yes" : "no");
  return 0;
}
