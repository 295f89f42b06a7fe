// What a hook adds to a launch. Processes differ by as much, so this switches hooks within one: it overwrites the
// static runtime's own pointers to cuLaunchKernel.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdlib>

#include "examples/check.hpp"
#include "tests/bench/timing.hpp"

// The linker's names for the bounds of the program's data.
extern "C" decltype(&cuLaunchKernel) __data_start[], _end[];

namespace bench {

class LaunchSwitch {
  using Launch = decltype(&cuLaunchKernel);

  static Launch find_with(decltype(&dlsym) lookup) {
    return reinterpret_cast<Launch>(lookup(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"));
  }

  /// The least that a hook can be, if it is to see the result.
  template <class... Arguments>
  [[gnu::noipa]] static CUresult least_hook(Arguments... arguments) {
    check(unhooked_(arguments...));
    return CUDA_SUCCESS;
  }

 public:
  const Launch preloaded = find_with(dlsym);
  const Launch empty_hook = least_hook;

  /// Requires the runtime to have started.
  LaunchSwitch() {
    for (Launch* place = __data_start; place < _end; ++place) {
      if (*place == preloaded) places_.push_back(place);
    }
    if (places_.empty()) {
      std::fputs("cannot find the runtime's pointer to cuLaunchKernel\n", stderr);
      std::exit(1);
    }
    void* const libc = dlopen("libc.so.6", RTLD_NOW);
    unhooked_ = find_with(reinterpret_cast<decltype(&dlsym)>(dlvsym(libc, "dlsym", "GLIBC_2.34")));
  }

  /// In nanoseconds. Each way goes first as often as it goes last.
  template <class Action>
  double time_added_by(Launch hook, Action launch) {
    std::vector<double> differences(16);
    for (double& difference : differences) {
      difference += time_through(hook, launch) / 2;
      difference -= time_through(unhooked_, launch) / 2;
      difference -= time_through(unhooked_, launch) / 2;
      difference += time_through(hook, launch) / 2;
    }
    return median(differences);
  }

 private:
  /// Few enough in a row that the host never waits for the GPU.
  template <class Action>
  double time_through(Launch way, Action launch) {
    constexpr int untimed = 20, timed = 100;
    for (Launch* place : places_) *place = way;
    check(cudaDeviceSynchronize());
    for (int count = 0; count < untimed; ++count) launch();
    const double start = nanoseconds();
    for (int count = 0; count < timed; ++count) launch();
    return (nanoseconds() - start) / timed;
  }

  static inline Launch unhooked_ = nullptr;
  std::vector<Launch*> places_;
};

}  // namespace bench
