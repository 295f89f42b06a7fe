// How a thread came by its context: by choice, or because the runtime bound it to the default.
//
// Both end in cuCtxSetCurrent. The runtime's default binding is the one that comes straight after its own
// cuCtxGetCurrent found nothing, and goes straight on to cuCtxGetApiVersion or cuDevicePrimaryCtxRetain.
#pragma once

#include <list>

#include "shim/contexts/contexts.hpp"
#include "shim/contexts/use.hpp"
#include "shim/sites/stack_table.hpp"

/// Whether this thread's next driver call is of interest to its Binder. The stand-ins of door/watch.cpp test it.
extern "C" [[gnu::visibility("hidden")]] constinit thread_local bool corral_binding_in_progress;

namespace corral {

class Thread;

/// Only its own thread calls it, but for the members that say otherwise.
class Binder {
 public:
  Binder(Contexts& contexts, StackTable& stacks, Thread& thread)
      : contexts_(contexts), stacks_(stacks), thread_(thread) {}

  /// Before any driver call, while `corral_binding_in_progress`.
  void before(std::string_view driver_call);

  void note_unbound();
  void note_device_asked();
  void note_set(CUcontext handle);
  void note_push(CUcontext handle, bool created);
  void note_pop();

  /// Records a context that this thread's call has made, unless it is known. There is no `call` if no hook saw it.
  Context* note_made(CUcontext handle, CUdevice device, bool primary, const std::optional<std::string>& call);

  /// CORRAL_STRAY=fix has bound this thread to `handle`, or has told it that it is on `device`.
  void note_repair(CUcontext handle, int device);
  void note_promise(int device);

  /// Whether the runtime call now under way is the one that was repaired.
  bool just_repaired() const { return repaired_in_this_call_; }

  /// Whether only a repair has put this thread in `context`, which another has chosen.
  bool was_only_redirected_to(const Context* context);

  /// Asks the driver which context is current. Null if none is, or none that is known.
  Use* current_use();

  /// The same without asking, where a wrong answer would only be miscounted: no hook sees a private way to switch.
  [[gnu::always_inline]] Use* latest_use() { return use_ != nullptr && use_->is_current() ? use_ : current_use(); }

  /// As far as the hooks have seen. It asks nothing, and records nothing.
  Context* latest_context() const { return use_ != nullptr ? &use_->context : nullptr; }

  /// As `current_use`, after a call has succeeded there: a context that no hook saw being made is recorded now.
  Use* proven_use();

  /// The thread's use of a context that need not be current.
  Use& use_of(Context& context);

  void note_activity(report::Activity activity) {
    if (use_ == nullptr || use_->activity.load(std::memory_order_relaxed) < activity) raise_activity(activity);
  }

  /// None while the thread has no context. Else the context, if it was chosen or given by a repair, or null.
  std::optional<Context*> meant_context() const;

  // Any thread may call these.
  std::vector<report::DefaultBinding> bindings() const;
  bool ever_chose() const { return ever_chose_.load(std::memory_order_relaxed); }
  void for_each_use(auto visit) {
    const std::lock_guard lock(mutex_);
    for (Use& use : uses_) visit(use);
  }

 private:
  enum class Step : std::uint8_t { settled, found_unbound, set, naming };

  struct Binding {
    report::DefaultBinding facts;
    const Use* use = nullptr;
  };

  void move_to(Step step);
  void choose(CUcontext handle);
  void name_call(std::string_view driver_call);
  void raise_activity(report::Activity activity);
  Use* use_of_unseen();
  Use* use_through(CUcontext handle);
  Use& add_use(Context& context, CUcontext handle, bool chosen);
  void note_default(Use& use);
  void note_choice(const Use& use, bool is_first);

  Contexts& contexts_;
  StackTable& stacks_;
  Thread& thread_;
  Step step_ = Step::settled;
  CUcontext candidate_ = nullptr;  // Set, but not yet known to be a choice.
  CUcontext default_ = nullptr;    // Bound without a choice.
  CUcontext chosen_ = nullptr;     // The latest choice, which may not be a context yet.
  int pushes_ = 0;
  bool asked_device_ = false;
  std::optional<report::Culprit> default_read_;
  Binding* suspect_choice_ = nullptr;
  std::optional<int> repaired_to_;
  bool repaired_in_this_call_ = false;
  Use* use_ = nullptr;
  Context* made_ = nullptr;  // By the default binding that is being named.
  Binding* unnamed_ = nullptr;
  std::atomic<bool> ever_chose_{false};

  mutable Mutex<> mutex_;  // Over changes to the lists, and other threads' reading of them.
  std::list<Use> uses_;
  std::list<Binding> bindings_;
};

}  // namespace corral
