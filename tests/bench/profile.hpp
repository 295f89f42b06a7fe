// Where a call's time goes, by sampling the program counter: a virtual machine seldom has the counters for perf.
#pragma once

#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <ctime>
#include <string_view>

#include "tests/bench/timing.hpp"

namespace bench {

class Sampler {
 public:
  /// Samples the calling thread until `stop`.
  Sampler() {
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    action.sa_sigaction = [](int, siginfo_t* signal, void* context) {
      auto& self = *static_cast<Sampler*>(signal->si_value.sival_ptr);
#if defined(__aarch64__)
      const auto place = static_cast<ucontext_t*>(context)->uc_mcontext.pc;
#else
      const auto place = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
#endif
      if (!self.full()) self.places_[self.count_++] = reinterpret_cast<void*>(place);
    };
    sigaction(SIGPROF, &action, nullptr);

    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGPROF;
    event.sigev_value.sival_ptr = this;
    event._sigev_un._tid = gettid();
    constexpr timespec interval{0, 100'003};
    constexpr itimerspec schedule{interval, interval};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0 || timer_settime(timer_, 0, &schedule, nullptr) != 0) {
      std::perror("cannot start the sampling timer");
      std::exit(1);
    }
  }

  bool full() const { return count_ == places_.size(); }
  void stop() { timer_delete(timer_); }

  /// The share of the samples in modules whose paths contain either word.
  double share_in(std::string_view one, std::string_view other) const {
    const auto matches = [&](const void* place) {
      Dl_info module{};
      const std::string_view path = dladdr(place, &module) != 0 ? module.dli_fname : "";
      return path.find(one) != path.npos || path.find(other) != path.npos;
    };
    return static_cast<double>(std::count_if(places_.begin(), places_.end(), matches)) / places_.size();
  }

 private:
  timer_t timer_{};
  std::array<void*, 500> places_{};
  std::atomic<std::size_t> count_{0};
};

/// Reports the nanoseconds that one call takes, and its parts. The driver's locks are libc's, so they count together.
template <class Action>
void profile(const std::string& name, Action action) {
  for (int turn = 0; turn < 7; ++turn) {
    warm_up(action);
    Sampler sampler;
    const double start = nanoseconds();
    long calls = 0;
    for (; !sampler.full(); ++calls) action();
    const double whole = (nanoseconds() - start) / calls;
    sampler.stop();
    report(name, whole);
    report(name + ": in the driver and libc", whole * sampler.share_in("/libcuda.so", "/libc.so"));
    report(name + ": in the preload", whole * sampler.share_in("/libcorral.so", "/libbare_cache.so"));
  }
}

}  // namespace bench
