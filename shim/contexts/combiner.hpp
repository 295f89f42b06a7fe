// Runs corral's calls on a whole context one at a time. The driver would queue them anyway, and this way all threads
// that are waiting can share the next one's answer.
#pragma once

#include <cuda.h>

#include "base/locks.hpp"

namespace corral {

class Combiner {
 public:
  /// The latest run in which one kind of call succeeded.
  using Success = std::atomic<std::uint64_t>;

  /// Runs `calls`, which must not wait for the GPU. If they succeed in another thread's run that begins meanwhile,
  /// that does as well. A thread that is inside a run already gets CUDA_ERROR_NOT_SUPPORTED.
  CUresult share(Success& latest, auto calls) {
    if (!lock_.try_lock()) [[unlikely]] {
      if (lock_.owned_by_caller()) return CUDA_ERROR_NOT_SUPPORTED;
      const std::uint64_t too_early = begun_.load(std::memory_order_relaxed);
      if (!lock_.lock_unless([&] { return latest.load(std::memory_order_acquire) > too_early; })) return CUDA_SUCCESS;
    }
    const std::lock_guard run(lock_, std::adopt_lock);
    const std::uint64_t number = begun_.load(std::memory_order_relaxed) + 1;
    begun_.store(number, std::memory_order_relaxed);
    const CUresult result = calls();
    if (result == CUDA_SUCCESS) latest.store(number, std::memory_order_release);
    return result;
  }

  CUresult run_alone(auto calls) {
    Success unshared{0};
    return share(unshared, calls);
  }

 private:
  SpinLock<Rank::combiner> lock_;
  std::atomic<std::uint64_t> begun_{0};
};

}  // namespace corral
