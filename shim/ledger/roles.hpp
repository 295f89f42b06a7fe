// What each of a framework's blocks on one device is for: now, at the peak, and over time.
//
// Much is known only later. A tensor is made before it is saved, and only its free shows that it was a temporary. So a
// block's part in the peak is read from what it has become by its end.
#pragma once

#include "pool/sites.hpp"
#include "shim/frameworks/libraries.hpp"

namespace corral {

/// A run of one thread's allocations in one kind of pass.
struct Passage {
  Pass pass = Pass::none;
  std::uint32_t number = 0;  ///< Unique in the process, from 1.
};

/// Requires the lock of the inner blocks' account.
class Roles {
 public:
  /// It must stay where it is from `add` to `remove`.
  struct Block {
    Block *previous = this, *next = this;
    report::StackId stack = 0;
    std::uint32_t born = 0;  ///< The device's count of peaks, when it took on this role for the peak's purposes.
    Bytes size = 0;
    std::uint32_t passage = 0;
    std::uint16_t serial = 0;
    report::Role role = report::Role::none;
    Pass pass = Pass::none;  ///< That made it.
    bool scales = false;     ///< With the batch.
  };

  struct Part {
    report::StackId stack;
    report::Role role;
    Bytes size;
  };

  explicit Roles(const pool::Sites& sites) : sites_(sites) {}
  Roles(const Roles&) = delete;
  Roles& operator=(const Roles&) = delete;

  void add(Block& block, const pool::Event& event, Intent intent, Passage passage);
  /// `passage` is the freeing thread's.
  void remove(Block& block, Passage passage);
  void learn(Block& block, News news, Passage passage);

  /// What outlives its pass was no temporary. A number of 0 ends every pass of that kind.
  void end(Passage passage);
  void set_backward(bool is_under_way);

  /// Whether that stretch of the device's progress has two of the latest steps of training, and so is not one pass.
  bool trained_within(std::uint64_t from, std::uint64_t to) const { return from < steps_at_[0] && steps_at_[1] < to; }

  void note_graph_growth(std::uint64_t capture, Bytes size);

  /// One for each block of that moment.
  std::vector<Part> parts(report::Moment moment) const;

  /// None if no block has had a role.
  std::optional<report::Highs> highs() const;

  std::array<pool::Taken, report::roles.size()> taken;

 private:
  static void link(Block& block, Block& list);
  Block& list_of(const Block& block);
  pool::Taken& taken_by(report::Role role) { return taken[static_cast<std::size_t>(role)]; }
  void recast(Block& block, report::Role role);
  void set_scales(Block& block, bool scales);
  void leave_peak(Block& block, report::Role role);
  /// `in_doubt` may yet prove to be an operation's result, and so to grow with the batch.
  void note_highs(Pass pass, Bytes in_doubt);

  const pool::Sites& sites_;
  std::array<Block, 4> lists_;  // By Pass: its temporaries, the oldest first. Under `none` are all other blocks.
  std::uint16_t serial_ = 0;
  bool is_in_backward_ = false;
  std::array<std::uint64_t, 3> steps_at_{};  // The progress at the end of the latest steps, the oldest first.
  Bytes activations_before_backward_ = 0;

  std::uint32_t peak_ = 0;  // The number of the one that the next two are of.
  std::vector<Part> gone_;  // Those that have been freed since, or have changed their role.
  Bytes used_activations_ = 0;

  Bytes total_ = 0, scaling_ = 0, most_activations_ = 0;
  Bytes largest_in_forward_ = 0, largest_weight_ = 0;
  std::uint32_t latest_step_ = 0;
  std::uint64_t capture_ = 0;
  Bytes in_capture_ = 0;
  report::Highs highs_;
};

}  // namespace corral
