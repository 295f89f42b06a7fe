// Every thread that has called CUDA, in space that does not grow with the number that have ended.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "shim/contexts/thread.hpp"

namespace corral {

class ThreadList {
 public:
  ThreadList(Contexts& contexts, StackTable& stacks) : contexts_(contexts), stacks_(stacks) {}

  /// Makes the calling thread's record, which lasts until it ends.
  Thread& enrol();
  static void forget_current();

  /// Those with a counted call, in order of id.
  std::vector<report::Thread> list() const;

  /// Adds the default bindings, and what else threads know, to `facts`, whose contexts must be there already.
  void add_facts(report::Facts& facts) const;

  /// Rises with every counted call.
  std::uint64_t calls() const;

 private:
  using Likeness =
      std::tuple<int, report::StackId, std::string, bool, bool, bool, bool, report::Activity, bool, std::optional<int>>;

  static void on_thread_exit(void* list);

  /// Keeps its figures, and destroys it. The first thousand stay apart; later ones are merged by who started them.
  void retire(Thread& thread);

  Contexts& contexts_;
  StackTable& stacks_;
  mutable Mutex<Rank::threads> mutex_;
  std::map<const Thread*, std::unique_ptr<Thread>> live_;
  std::vector<report::Thread> ended_;
  std::map<report::StackId, report::Thread> merged_;
  std::map<Likeness, report::DefaultBinding> ended_bindings_;
  std::map<int, UseTotals> ended_uses_;  // By context.
  std::uint64_t ended_calls_ = 0;
  bool main_chose_ = false;
};

}  // namespace corral
