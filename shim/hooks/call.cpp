#include "shim/hooks/call.hpp"

namespace corral {

Thread* prepare_thread(const door::Slot& slot) {
  guarded([&] {
    Thread& thread = Thread::current() != nullptr ? *Thread::current() : Thread::enrol();
    if (corral_binding_in_progress) thread.binder.before(slot.name());
  });
  return Thread::current();
}

void note_failure(Thread& thread, CUresult result) {
  if (!is_sticky(result)) return;
  guarded([&] {
    if (Use* use = thread.binder.current_use()) use->context.note_failure();
  });
}

}  // namespace corral
