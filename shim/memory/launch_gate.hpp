// Holds the program's launches back while corral frees chunks at a time of its own choosing. The driver's free waits
// for the GPU, and a kernel launched just before it might be waiting for the very thread that frees.
#pragma once

#include <atomic>

#include "shim/wait_until.hpp"

namespace corral {

class LaunchGate {
 public:
  /// Over a launch. `launching` is the thread's own flag, so that launching threads write nothing that they share.
  class Pass {
   public:
    Pass(const LaunchGate& gate, std::atomic<bool>& launching) : launching_(launching) {
      launching = true;
      if (gate.closers_ > 0) [[unlikely]] {
        wait_at(gate);
      }
    }
    ~Pass() { launching_.store(false, std::memory_order_release); }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

   private:
    [[gnu::noinline]] void wait_at(const LaunchGate& gate) {
      constexpr Time longer_than_any_closing = std::chrono::minutes(2);
      for (bool opened = true; opened && gate.closers_ > 0; launching_ = true) {
        launching_ = false;
        opened = wait_until([&] { return gate.closers_ == 0; }, longer_than_any_closing);
      }
    }

    std::atomic<bool>& launching_;
  };

  /// While one exists, no launch begins. Those that had begun still show in their threads' flags.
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
