// Holds a context's launches back while corral frees chunks at a time of its own choosing. The driver's free waits for
// the GPU, and a kernel launched just before it might be waiting for the very thread that frees.
#pragma once

#include <atomic>

#include "shim/wait_until.hpp"

namespace corral {

class LaunchGate {
 public:
  /// The gate that a thread is launching through, if any. Each has its own, so that launches share no writes.
  using Passing = std::atomic<const LaunchGate*>;

  /// Over a launch.
  class Pass {
   public:
    Pass(const LaunchGate& gate, Passing& passing) : passing_(passing) {
      passing = &gate;
      if (gate.closers_ > 0) [[unlikely]] {
        wait_at(gate);
      }
    }
    ~Pass() { passing_.store(nullptr, std::memory_order_release); }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

   private:
    [[gnu::noinline]] void wait_at(const LaunchGate& gate) {
      constexpr Time longer_than_any_closing = std::chrono::minutes(2);
      for (bool opened = true; opened && gate.closers_ > 0; passing_ = &gate) {
        passing_ = nullptr;
        opened = wait_until([&] { return gate.closers_ == 0; }, longer_than_any_closing);
      }
    }

    Passing& passing_;
  };

  /// While one exists, no launch begins. Those that had begun still show in their threads' `Passing`.
  class Closed {
   public:
    explicit Closed(LaunchGate& gate) : gate_(gate) { ++gate.closers_; }
    ~Closed() { --gate_.closers_; }
    Closed(const Closed&) = delete;
    Closed& operator=(const Closed&) = delete;

   private:
    LaunchGate& gate_;
  };

 private:
  std::atomic<int> closers_{0};
};

}  // namespace corral
