// Having the other pools of the process release what they keep unused, for a call that has run out of memory.
#pragma once

#include "shim/allocator/need.hpp"
#include "shim/allocator/rest.hpp"

namespace corral {

class Rescues {
 public:
  Rescues(Contexts& contexts, Rest& rest, StackTable& stacks) : contexts_(contexts), rest_(rest), stacks_(stacks) {}

  /// Whether the calling thread is one that runs a framework's release.
  static constinit inline thread_local bool is_releasing = false;

  // These return whether anything was released.
  bool trim_driver_pools(const Need& need, const Asker& asker);
  bool empty_caches(const Need& need, const Asker& asker);

  /// Returns whether other threads may have released anything.
  bool follow_others(const Need& need, const Asker& asker) const;

  /// A library has asked how much is free, and may give up without trying. `free` is the answer so far.
  bool before_answer(Device& device, Bytes free, Thread& thread);

  /// For no call's sake. Requires a moment of rest.
  void empty_all(Device& device);

  /// What the device's frameworks keep unused.
  static Bytes cached_on(Device& device);

  void add_to(std::vector<report::Finding>& findings) const;

 private:
  struct Cache {
    Library library;
    std::function<void()> release;
  };
  struct Record {
    report::Culprit culprit;
    Library asker;
    std::uint64_t count = 0;
    Bytes most = 0;
  };

  std::vector<Cache> caches_on(Device& device, Library but);
  Bytes empty(Device& device, const Cache& cache);
  void await_release() const;
  bool note(Device& device, const Asker& asker, Library giver, Bytes given);

  Contexts& contexts_;
  Rest& rest_;
  StackTable& stacks_;
  std::atomic<int> releasers_{0};
  std::atomic<Time::rep> latest_deadline_{0};
  std::atomic<bool> waits_for_gil_{false};  // As PyTorch's release does while it records its own history.
  std::atomic<Time::rep> time_on_answers_{0};

  mutable Mutex<> mutex_;
  std::map<std::pair<int, Library>, Bytes> kept_;  // What a cache had left after its latest release.
  std::map<std::tuple<int, Library, report::StackId>, Record> records_;  // By device, giver and place.
};

}  // namespace corral
