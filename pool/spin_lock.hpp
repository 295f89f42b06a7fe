// The lock for sections of a few hundred nanoseconds at most, where a mutex would cost more than the work.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

namespace corral::pool {

class SpinLock {
 public:
  bool try_lock() {
    void* nobody = nullptr;
    return holder_.compare_exchange_strong(nobody, __builtin_thread_pointer(), std::memory_order_acquire);
  }
  void lock() {
    if (!try_lock()) lock_unless([] { return false; });
  }
  void unlock() { holder_.store(nullptr, std::memory_order_release); }

  /// Waits for the lock, but gives up and returns false as soon as `needless()`.
  [[gnu::noinline]] bool lock_unless(auto needless) {
    for (int tries = 0; !needless(); tries = back_off(tries)) {
      if (holder_.load(std::memory_order_relaxed) == nullptr && try_lock()) return true;
    }
    return false;
  }

  /// So it is in a signal handler or callback that has interrupted the holder.
  bool held_by_caller() const { return holder_.load(std::memory_order_relaxed) == __builtin_thread_pointer(); }

 private:
  // One long pause outlasts any section. A thread that fails again is in a crowd, and sleeps: moving a pool's records
  // to another core costs more than a call does, so one thread had better make a run of calls. Sleeping also lets a
  // holder of lower priority run.
  static int back_off(int tries) {
    if (tries == 0) {
      for (int pauses = 64; pauses > 0; --pauses) __builtin_ia32_pause();
      return 1;
    }
    const timespec nap{.tv_nsec = 20'000};
    syscall(SYS_nanosleep, &nap, nullptr);  // Unlike sleep_for, not a point where a thread can be cancelled.
    return tries;
  }

  std::atomic<void*> holder_{nullptr};
};

}  // namespace corral::pool
