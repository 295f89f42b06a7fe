// Freed blocks, until the GPU is done with them and their patterns have been checked.
//
// Each step is taken by whichever thread comes by, and none waits for the program's work. The context must be current,
// and kept from ending.
#pragma once

#include "shim/contexts/contexts.hpp"
#include "shim/guard/pattern.hpp"

namespace corral {

class Quarantine {
 public:
  /// Is given each inspected block, and the address of a byte that was changed in its pattern.
  using Verdict = std::function<void(const GuardedBlock&, std::optional<Address> change)>;

  Quarantine(const Contexts& contexts, Pattern& pattern, Verdict verdict)
      : contexts_(contexts), pattern_(pattern), verdict_(std::move(verdict)) {}

  /// `is_unused` if the caller has waited for the GPU.
  void add(const GuardedBlock& block, bool is_unused);

  void advance();

  /// Inspects the blocks that `list` gives, and those that are here, after waiting up to `patience` for the GPU.
  void inspect_live(const std::function<std::vector<GuardedBlock>()>& list, Time patience);

  /// Whether any block waits only for its inspection.
  bool has_unused() const { return unused_count_ > 0; }

  /// With their patterns.
  Bytes bytes() const { return bytes_; }

 private:
  struct Mark {
    Context* context;
    CUevent event = nullptr;
    bool pending = false;
  };

  // These require `busy_`.
  bool set_fence();
  bool has_passed_fence();
  void conclude_inspection();

  const Contexts& contexts_;
  Pattern& pattern_;
  const Verdict verdict_;
  std::atomic<Bytes> bytes_{0};
  std::atomic<std::size_t> unused_count_{0};

  Mutex<> mutex_;
  std::vector<GuardedBlock> unfenced_;
  std::deque<GuardedBlock> unused_;

  std::atomic<bool> busy_{false};  // Whoever sets it has the rest.
  std::vector<Mark> fence_;
  std::vector<GuardedBlock> fenced_;
  std::vector<GuardedBlock> inspected_;
};

}  // namespace corral
