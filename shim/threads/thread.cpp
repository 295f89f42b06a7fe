#include "shim/threads/thread.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "host/files.hpp"
#include "host/identity.hpp"
#include "shim/door/thread_start.hpp"
#include "shim/no_cancel.hpp"
#include "shim/process.hpp"
#include "shim/startup.hpp"

namespace corral {
namespace {

pthread_key_t exit_key;
pthread_once_t exit_key_made = PTHREAD_ONCE_INIT;

report::StackId origin_stack(Process& process) {
  const Origin* origin = door::origin_of_this_thread();
  return origin != nullptr ? process.stacks.keep(origin->stack) : 0;
}

}  // namespace

Thread::Thread(Process& owner)
    : process(owner),
      tid(host::thread_id()),
      is_main(tid == owner.identity.pid),
      started_by(origin_stack(owner)),
      binder(owner, *this),
      sampler(owner.settings.stacks),
      event_sampler(owner.settings.stacks) {}

Thread& Thread::enrol() {
  Process& owner = Process::get();
  Thread& thread = owner.threads.add(std::unique_ptr<Thread>(new Thread(owner)));
  pthread_once(&exit_key_made, [] { pthread_key_create(&exit_key, on_thread_exit); });
  pthread_setspecific(exit_key, &thread);
  return *(current_ = &thread);
}

void Thread::forget_current() {
  current_ = nullptr;
  corral_binding_in_progress = false;
}

void Thread::on_thread_exit(void* thread) {
  if (thread != current_) return;
  // Other libraries' destructors for this thread may still call CUDA, so this one puts itself off for a round.
  // No longer: a thread first seen in such a destructor would reach the last round, in which sanitizers end it.
  if (++current_->exit_rounds_ < 2) {
    pthread_setspecific(exit_key, thread);
    return;
  }
  Thread& ending = *current_;
  forget_current();
  guarded([&] {
    ending.binder.for_each_use([](Use& use) { use.context.waiter.hand_back(std::exchange(use.event, nullptr)); });
    ending.process.threads.retire(ending);
  });
}

Context* Thread::inherited_context() {
  const Origin* origin = door::origin_of_this_thread();
  return origin != nullptr && origin->pid == getpid() ? origin->context : nullptr;
}

report::Culprit Thread::culprit(std::string call) const {
  return {tid, thread_name(tid), std::move(call), precise_now(), process.stacks.here(), started_by};
}

report::Thread Thread::summary() {
  report::Thread summary{.tid = tid, .main = is_main};
  binder.for_each_use([&](const Use& use) {
    for (std::size_t call = 0; call < use.tallies.size(); ++call) {
      const Use::Tally& tally = use.tallies[call];
      if (tally.count.get() == 0) continue;
      add_calls(summary, {use.context.device.ordinal, std::string(api_call_names[call]), use.chosen, tally.count.get(),
                          tally.bytes.get()});
    }
  });
  return summary;
}

std::string thread_name(int tid) {
  if (std::array<char, 16> name{}; tid == host::thread_id() && prctl(PR_GET_NAME, name.data()) == 0) return name.data();
  const NoCancel no_cancel;
  std::string name = host::read_file(fmt::format("/proc/self/task/{}/comm", tid)).value_or("");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

}  // namespace corral
