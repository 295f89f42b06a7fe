#include "shim/contexts/thread.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/no_cancel.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/startup.hpp"

namespace corral {

Thread::Thread(Contexts& contexts, StackTable& stacks)
    : tid(host::thread_id()),
      is_main(tid == getpid()),
      started_by(origin != nullptr ? stacks.pin(stacks.keep(origin->stack)) : 0),
      binder(contexts, stacks, *this),
      stacks_(stacks),
      sites_(stacks) {}

Context* Thread::inherited_context() {
  return origin != nullptr && origin->pid == getpid() ? origin->context : nullptr;
}

Context* Thread::context_to_inherit() {
  const std::optional<Context*> meant = current != nullptr ? current->binder.meant_context() : std::nullopt;
  return meant ? *meant : inherited_context();
}

report::Culprit Thread::culprit(const std::optional<std::string>& call) const {
  return {tid, thread_name(tid), call.value_or("a CUDA call"), precise_now(), stacks_.here(), started_by, !call};
}

report::Thread Thread::summary() {
  report::Thread summary{.tid = tid, .main = is_main};
  binder.for_each_use([&](const Use& use) {
    for (std::size_t call = 0; call < use.calls.size(); ++call) {
      const Use::Calls& made = use.calls[call];
      if (made.count.get() == 0) continue;
      add_calls(summary, {use.context.device.ordinal, std::string(api_call_names[call]), use.chosen, made.count.get(),
                          made.bytes.get()});
    }
  });
  return summary;
}

void add_calls(report::Thread& thread, const report::CallCount& calls) {
  for (report::CallCount& known : thread.calls) {
    if (known.device == calls.device && known.call == calls.call && known.chosen == calls.chosen) {
      known.count += calls.count;
      known.bytes += calls.bytes;
      return;
    }
  }
  thread.calls.push_back(calls);
}

std::string thread_name(int tid) {
  if (std::array<char, 16> name{}; tid == host::thread_id() && prctl(PR_GET_NAME, name.data()) == 0) return name.data();
  const NoCancel no_cancel;
  std::string name = host::read_file(fmt::format("/proc/self/task/{}/comm", tid)).value_or("");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

}  // namespace corral
