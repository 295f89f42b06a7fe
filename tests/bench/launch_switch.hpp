// What a hook adds to a launch. To switch hooks, this overwrites the static runtime's own pointers to cuLaunchKernel.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdlib>

#include "examples/check.hpp"
#include "tests/bench/timing.hpp"
#include "tests/bench/ways.hpp"

// The linker's names for the bounds of the program's data.
extern "C" decltype(&cuLaunchKernel) __data_start[], _end[];

namespace bench {

class LaunchSwitch {
  using Launch = decltype(&cuLaunchKernel);

  /// The least that a hook can be, if it is to see the result.
  template <class... Arguments>
  [[gnu::noipa]] static CUresult least_hook(Arguments... arguments) {
    check(unhooked_(arguments...));
    return CUDA_SUCCESS;
  }

 public:
  const Launch preloaded = driver_function<Launch>("cuLaunchKernel", Way::through_preload);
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
    unhooked_ = driver_function<Launch>("cuLaunchKernel", Way::past_preload);
  }

  /// In nanoseconds.
  template <class Action>
  double time_added_by(Launch hook, Action launch) {
    std::vector<double> differences(16);
    for (double& difference : differences)
      difference = time_added([&](Launch way) { return time_through(way, launch); }, hook, unhooked_);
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
