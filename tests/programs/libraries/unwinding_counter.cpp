// A preload that prints "unwound: 1" each time that a stack is unwound.

#include <dlfcn.h>
#include <unwind.h>

#include <cstdio>

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" _Unwind_Reason_Code _Unwind_Backtrace(_Unwind_Trace_Fn visit, void* argument) {
  static const auto next = reinterpret_cast<decltype(&_Unwind_Backtrace)>(dlsym(RTLD_NEXT, "_Unwind_Backtrace"));
  std::puts("unwound: 1");
  return next(visit, argument);
}
