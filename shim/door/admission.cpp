// Whether a hook may run for a call that is out of the ordinary, and on which stack.
#include "shim/door/interposer.hpp"
#include "shim/door/slots.hpp"
#include "shim/system/own_thread.hpp"

namespace corral::door {
namespace {

/// What another interposer calls, while it serves one of corral's calls, is none of the program's doing.
bool is_interposers_own() {
  return later_interposer() != nullptr &&
         (is_own_thread || (Thread::current != nullptr && Thread::current->hook_depth > 0));
}

/// Enrols the calling thread if it is new, and tells its Binder of the call.
void prepare_thread(const Slot& slot) {
  if (Thread::current == nullptr) {
    const Interposer* later = later_interposer();
    Process::get(later != nullptr ? later->file : "").threads.enrol();
  }
  if (corral_binding_in_progress) Thread::current->binder.before(slot.name);
}

}  // namespace

CUresult admit(const Slot& slot, const std::function<CUresult(bool hooked)>& call) {
  if (Busy::now()) {
    const Process* process = Process::existing();
    const bool serves = process != nullptr && process->allocator.serves();
    return serves && needs_hook(slot.name) ? CUDA_ERROR_DEINITIALIZED : call(false);
  }
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  DeepStack::run([&] {
    bool passes = false;
    guarded([&] {
      passes = stands_aside() || is_interposers_own();
      if (!passes) prepare_thread(slot);
    });
    if (!passes && Thread::current == nullptr) return;
    is_admitted = !passes && !is_ordinary(Thread::current);
    result = call(!passes);
  });
  return result;
}

}  // namespace corral::door
