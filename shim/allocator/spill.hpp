// What goes to the host when a GPU is full, and when it comes back.
#pragma once

#include "shim/allocator/coldness.hpp"
#include "shim/allocator/homecoming.hpp"
#include "shim/allocator/rescues.hpp"
#include "shim/system/log.hpp"

namespace corral {

class Spill {
 public:
  /// Unless it `is_on`, it only makes up for the holes in corral's own pool.
  Spill(bool is_on, Contexts& contexts, Ledger& ledger, Rest& rest, Rescues& rescues, Log& log);

  /// Moves the coldest pages out, and returns whether any went. Where the size of the need is not known, `boldness`
  /// says how much to try.
  bool move_out(const Need& need, const Asker& asker, unsigned boldness);

  /// Lets the hook put what does not fit on the host.
  bool allow_host(Need& need, const Asker& asker);

  /// After pages have gone to the host, either way.
  void note_spill(Device& device, const Asker& asker);

  /// Brings home what `pages.fix` has returned.
  void bring_home(const std::vector<MovablePages::View>& pieces);

  /// For a timer: brings back what there is room for, and lets colder pages take the place of hotter ones.
  void review(Device& device);

  /// Of the first call that spilled there.
  report::Culprit first_on(const Device& device) const;

  const bool is_on;
  MovablePages pages;

 private:
  struct State {
    std::optional<report::Culprit> first;
    Homecoming homecoming;
    Time next_swap{};
  };

  std::optional<Bytes> lack_to_spill(const Need& need, const Asker& asker) const;
  Bytes move(Device& device, bool to_host, Bytes wanted);
  std::optional<Bytes> what_must_stay(Device& device);
  void come_back(Device& device);
  void swap(Device& device);
  auto with_state(const Device& device, auto action) {
    const std::lock_guard lock(mutex_);
    return action(states_[&device]);
  }

  Contexts& contexts_;
  Ledger& ledger_;
  Rest& rest_;
  Rescues& rescues_;
  Log& log_;
  mutable Mutex<> mutex_;
  std::map<const Device*, State> states_;
};

}  // namespace corral
