// The lock for sections of a few dozen nanoseconds, where a mutex would cost more than the work.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <thread>

namespace corral::pool {

class SpinLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  // Sleeping in the end, rather than only yielding, lets a holder of lower priority run.
  [[gnu::noinline]] void wait() {
    constexpr int spins = 200, yields = 20;
    for (int tries = 0; held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire);) {
      if (tries == spins + yields) {
        const timespec nap{.tv_nsec = 20'000};
        syscall(SYS_nanosleep, &nap, nullptr);  // Unlike sleep_for, not a point where a thread can be cancelled.
      } else if (++tries > spins) {
        std::this_thread::yield();
      } else {
        for (int i = 0; i < 4; ++i) __builtin_ia32_pause();
      }
    }
  }

  std::atomic<bool> held_{false};
};

}  // namespace corral::pool
