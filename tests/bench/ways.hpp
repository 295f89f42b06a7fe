// Two ways to a driver function within one process. Processes differ by more than a hook adds.
#pragma once

#include <dlfcn.h>

namespace bench {

enum class Way { through_preload, past_preload };

template <class Function>
Function driver_function(const char* name, Way way) {
  auto* lookup = &dlsym;
  if (way == Way::past_preload)
    lookup = reinterpret_cast<decltype(lookup)>(dlvsym(dlopen("libc.so.6", RTLD_NOW), "dlsym", "GLIBC_2.34"));
  return reinterpret_cast<Function>(lookup(dlopen("libcuda.so.1", RTLD_NOW), name));
}

/// How much more `time` gives for the one than for the other. Each goes first as often as it goes last.
template <class Time, class Choice>
double time_added(Time time, Choice one, Choice other) {
  double difference = time(one);
  difference -= time(other);
  difference -= time(other);
  difference += time(one);
  return difference / 2;
}

}  // namespace bench
