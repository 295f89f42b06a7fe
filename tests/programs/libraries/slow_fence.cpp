// A preload that takes 20 ms over each fence that one of the program's threads sets, and then prints "fence: set".

#include <cuda.h>
#include <dlfcn.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string_view>

extern "C" CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  static const auto next = reinterpret_cast<decltype(&cuCtxRecordEvent)>(dlsym(RTLD_NEXT, "cuCtxRecordEvent"));
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  if (!std::string_view(thread.data()).starts_with("corral")) {
    usleep(20'000);
    std::puts("fence: set");
  }
  return next(context, event);
}
