// The locks, and the order in which they are taken.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <ctime>
#include <mutex>
#include <utility>

#include "arch/arch.hpp"

namespace corral {

/// A thread takes a lock only while all that it has come earlier here. Only `spans` is taken under a `leaf`.
enum class Rank : unsigned char {
  none,
  report_file,
  failures,
  context_lifetime,
  contexts,
  threads,
  pages,
  meter,
  combiner,
  symbols,
  leaf,
  spans
};

/// Whether this thread is in the middle of something that a hook would need too. A call that it makes meanwhile comes
/// from a signal handler, or from whatever wraps the driver. Every lock counts, from before it is taken.
class Busy {
 public:
  Busy() { begin(); }
  ~Busy() { end(); }
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;

  static bool now() { return depth_ != 0; }
  static void begin() {
    ++depth_;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  static void end() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    --depth_;
  }

 private:
  static constinit inline thread_local int depth_ = 0;
};

/// Asserts that order, in a build without NDEBUG. Locks must be let go in reverse.
class LockOrder {
 public:
  class Scope;

#ifdef NDEBUG
  void enter(Rank /*rank*/) {}
  void leave() {}
#else
  void enter(Rank rank) {
    assert(innermost_ < rank || (innermost_ == rank && rank == Rank::context_lifetime));
    outer_ = std::exchange(innermost_, rank);
  }
  void leave() const { innermost_ = outer_; }

 private:
  static constinit inline thread_local Rank innermost_ = Rank::none;
  Rank outer_ = Rank::none;
#endif
};

/// For a lock that many threads can have at once.
class LockOrder::Scope : LockOrder {
 public:
  explicit Scope(Rank rank) { enter(rank); }
  ~Scope() { leave(); }
};

template <Rank rank = Rank::leaf>
class Mutex {
 public:
  void lock() {
    Busy::begin();
    mutex_.lock();
    order_.enter(rank);
  }
  void unlock() {
    order_.leave();
    mutex_.unlock();
    Busy::end();
  }

 private:
  std::mutex mutex_;
  [[no_unique_address]] LockOrder order_;
};

/// For sections of a few hundred nanoseconds at most, where a mutex would cost more than the work.
template <Rank rank = Rank::leaf>
class SpinLock {
 public:
  bool try_lock() {
    Busy::begin();
    if (void* nobody = nullptr;
        !owner_.compare_exchange_strong(nobody, __builtin_thread_pointer(), std::memory_order_acquire)) {
      Busy::end();
      return false;
    }
    order_.enter(rank);
    return true;
  }
  void lock() {
    if (!try_lock()) lock_unless([] { return false; });
  }
  void unlock() {
    order_.leave();
    owner_.store(nullptr, std::memory_order_release);
    Busy::end();
  }

  /// Waits for the lock, but gives up and returns false as soon as `needless()`.
  [[gnu::noinline]] bool lock_unless(auto needless) {
    for (bool crowded = false; !needless(); back_off(std::exchange(crowded, true))) {
      if (owner_.load(std::memory_order_relaxed) == nullptr && try_lock()) return true;
    }
    return false;
  }

  /// True only in a signal handler or callback that has interrupted the owner.
  bool owned_by_caller() const { return owner_.load(std::memory_order_relaxed) == __builtin_thread_pointer(); }

 private:
  // One long pause outlasts any section. A thread that fails again is in a crowd, and sleeps: moving a pool's records
  // to another core costs more than a call does, so one thread had better make a run of calls. Sleeping also lets an
  // owner of lower priority run.
  static void back_off(bool crowded) {
    const timespec nap{.tv_nsec = 20'000};
    if (crowded) syscall(SYS_nanosleep, &nap, nullptr);  // Unlike sleep_for, not a cancellation point.
    for (int pauses = crowded ? 0 : 64; pauses > 0; --pauses) arch::pause();
  }

  std::atomic<void*> owner_{nullptr};
  [[no_unique_address]] LockOrder order_;
};

}  // namespace corral
