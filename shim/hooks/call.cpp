#include "shim/hooks/call.hpp"

namespace corral {

Thread* prepare_thread(const door::Slot& slot) {
  guarded([&] {
    Thread& thread = Thread::current() != nullptr ? *Thread::current() : Thread::enrol();
    if (corral_binding_in_progress) thread.binder.before(slot.name);
  });
  return Thread::current();
}

bool interrupted_in_pool(const Process& process) {
  for (const Context& context : process.contexts.live()) {
    if (context.device.account.lock.held_by_caller() || context.device.pinned_account.lock.held_by_caller())
      return true;
  }
  return false;
}

void note_failure(Thread& thread, CUresult result) {
  if (is_sticky(result)) guarded([&] { thread.process.contexts.find_failures(); });
}

}  // namespace corral
