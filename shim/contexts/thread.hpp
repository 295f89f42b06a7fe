// A thread that has called CUDA.
#pragma once

#include "shim/contexts/binder.hpp"
#include "shim/sites/site_finder.hpp"

namespace corral {

/// Where a thread came from.
struct Origin {
  RawStack stack;
  Context* context = nullptr;  ///< The one that its creator had chosen, or would itself have inherited.
  int pid = 0;                 ///< After a fork, `context` is the parent's.
};

class Thread {
 public:
  Thread(Contexts& contexts, StackTable& stacks);

  /// The calling thread's: null until a ThreadList enrols it.
  static constinit inline thread_local Thread* current = nullptr;

  /// Null for the main thread, and once the start routine has returned.
  static constinit inline thread_local const Origin* origin = nullptr;

  /// The context that the calling thread's creator had chosen, if any.
  static Context* inherited_context();

  /// What a thread that the calling one starts now should have as that.
  static Context* context_to_inherit();

  /// This thread, here and now. Without a `call`, that has yet to be named.
  report::Culprit culprit(const std::optional<std::string>& call = {}) const;

  /// This thread, and the place of its call.
  pool::Tag tag(Purpose purpose) { return {static_cast<std::uint32_t>(tid), sites_.here(purpose)}; }
  SiteFinder::Found site_inside(Library pool, const Errand& errand) { return sites_.inside(pool, errand); }

  void count(Use& use, ApiCall call, Bytes size) {
    Use::Calls& made = use.calls[static_cast<std::size_t>(call)];
    made.count.add(1);
    made.bytes.add(size);
    if (allocates_on_device(call)) binder.note_activity(report::Activity::allocations);
  }

  /// Leaves the name empty. Any thread may call this.
  report::Thread summary();

  const int tid;
  const bool is_main;
  const report::StackId started_by;
  Binder binder;
  int hook_depth = 0;
  int exit_rounds = 0;
  bool is_listed_alone = true;  ///< Or else, once it has ended, with those that were started at the same place.
  Passage passage;
  bool is_retrying = false;   ///< It has failed to grow a framework's pool, and no block has been told of since.
  bool awaits_block = false;  ///< Likewise, but it has succeeded.
  Bytes refused = 0;          ///< The size of its latest request that ran out of memory.
  Bytes to_recover = 0;       ///< After running out of memory: what it must be given to count as over that.

 private:
  StackTable& stacks_;
  SiteFinder sites_;
};

/// Adds to the entry for the same device, call and choice, if there is one.
void add_calls(report::Thread& thread, const report::CallCount& calls);

/// As the kernel has it now; empty if the thread is gone.
std::string thread_name(int tid);

/// Any thread, at a call that was tagged earlier.
inline report::Culprit culprit_at(pool::Tag tag, const char* call, Time time) {
  const auto tid = static_cast<int>(tag.thread);
  return {tid, thread_name(tid), call, time, tag.stack};
}

}  // namespace corral
