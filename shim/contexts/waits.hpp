// The calls that are waiting for the GPU now, and what each site's frees have waited so far.
#pragma once

#include <map>
#include <vector>

#include "base/locks.hpp"
#include "host/startup.hpp"
#include "pool/event.hpp"
#include "report/waits.hpp"

namespace corral {

/// Generously, what the driver's own free takes when it has nothing to wait for.
constexpr Time longest_idle_free(Bytes size) { return std::chrono::milliseconds(2 + size / (256 * MiB)); }

class Waits {
 public:
  struct Call {
    report::Waiting what;
    pool::Tag tag;
    int device;
    Time since;
  };

  /// Lasts while a call may be waiting.
  class Wait {
   public:
    /// A free that takes less than `least` is taken not to have waited.
    Wait(Waits& waits, report::Waiting what, pool::Tag tag, int device, Time least = {})
        : waits_(waits), call_{what, tag, device, precise_now()}, least_(least) {
      const std::lock_guard lock(waits_.lock_);
      next_ = std::exchange(waits_.latest_, this);
      waits_.begun_.store(waits_.begun() + 1, std::memory_order_relaxed);
    }
    ~Wait() { waits_.end(*this); }
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;

   private:
    friend Waits;
    Waits& waits_;
    const Call call_;
    const Time least_;
    Wait* next_;
  };

  std::vector<Call> now() const {
    const std::lock_guard lock(lock_);
    std::vector<Call> calls;
    for (const Wait* wait = latest_; wait != nullptr; wait = wait->next_) calls.push_back(wait->call_);
    return calls;
  }

  struct Frees {
    Call latest{};
    std::uint64_t count = 0;
    Time time{};
  };
  /// The site that has waited longest, and what all have.
  std::pair<Frees, Time> frees() const {
    const std::lock_guard lock(lock_);
    return {longest_, in_all_};
  }

  std::uint64_t begun() const { return begun_.load(std::memory_order_relaxed); }

 private:
  void end(const Wait& wait) noexcept;

  mutable SpinLock<> lock_;
  Wait* latest_ = nullptr;
  std::atomic<std::uint64_t> begun_{0};
  std::map<std::uint32_t, Frees> frees_;  // By stack.
  Frees longest_;
  Time in_all_{};
};

}  // namespace corral
