// What the guard does for all contexts together. None of these may be called under a lock.
#pragma once

#include "shim/allocator/context_pool.hpp"

namespace corral {

class GuardRounds {
 public:
  /// They do nothing while the guard is off.
  explicit GuardRounds(const Allocator& allocator) : contexts_(allocator.contexts), guard_(allocator.guard) {}

  /// For a timer. Returns how soon it should come again.
  Time tend();

  /// Makes a finding of each new fault, and returns only once that is saved. `witness` has met the error, if any has.
  void explain_faults(const report::Culprit& witness = {});

  /// Checks the patterns of one context's blocks, or of all if null.
  void inspect(Context* only = nullptr);

 private:
  Contexts& contexts_;
  Guard* const guard_;
  std::atomic<int> explainer_{0};
  Time last_look_{};  // Only `tend` touches it.
};

}  // namespace corral
