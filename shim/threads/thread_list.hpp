// Every thread that has called CUDA, in space that does not grow with the number that have ended.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "shim/threads/thread.hpp"

namespace corral {

/// Adds to the entry for the same device, call and choice, if there is one.
void add_calls(report::Thread& thread, const report::CallCount& calls);

class ThreadList {
 public:
  Thread& add(std::unique_ptr<Thread> thread);

  /// Keeps its figures, and destroys it. The first thousand stay apart; later ones are merged by who started them.
  void retire(Thread& thread);

  /// Those with a counted call, in order of id.
  std::vector<report::Thread> list() const;

  /// Adds the default bindings, and what else threads know, to `facts`, whose contexts must be there already.
  void add_facts(report::Facts& facts) const;

  /// Rises with every counted call.
  std::uint64_t calls() const;

 private:
  using Likeness =
      std::tuple<int, report::StackId, std::string, bool, bool, bool, bool, report::Activity, std::optional<int>>;

  mutable std::mutex mutex_;
  std::map<const Thread*, std::unique_ptr<Thread>> live_;
  std::vector<report::Thread> ended_;
  std::map<report::StackId, report::Thread> merged_;
  std::map<Likeness, report::DefaultBinding> ended_bindings_;
  std::map<int, Bytes> ended_allocations_;  // By context.
  std::uint64_t ended_calls_ = 0;
  bool main_chose_ = false;
};

}  // namespace corral
