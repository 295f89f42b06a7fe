// Lets a thread read a device's free memory between the keeper's rounds. During one, memory is on its way between a
// pool and the driver, and neither counts it as free. The keeper never waits for a reader.
#pragma once

#include <atomic>

#include "shim/wait_until.hpp"

namespace corral {

class Tidying {
 public:
  /// Over one of the keeper's rounds.
  class Round {
   public:
    explicit Round(Tidying& tidying) : tidying_(tidying) { ++tidying_.edges_; }
    ~Round() { ++tidying_.edges_; }
    Round(const Round&) = delete;
    Round& operator=(const Round&) = delete;

   private:
    Tidying& tidying_;
  };

  /// Calls `read` again while a round overlaps it, for a second at most.
  void between_rounds(auto read) const {
    const auto undisturbed = [&] {
      const unsigned before = edges_;
      read();
      return before % 2 == 0 && edges_ == before;
    };
    wait_until(undisturbed, std::chrono::seconds(1));
  }

 private:
  std::atomic<unsigned> edges_{0};  // Odd during a round.
};

}  // namespace corral
