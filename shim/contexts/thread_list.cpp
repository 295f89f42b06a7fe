#include "shim/contexts/thread_list.hpp"

#include <algorithm>

namespace corral {
namespace {

pthread_key_t exit_key;
pthread_once_t exit_key_made = PTHREAD_ONCE_INIT;

}  // namespace

Thread& ThreadList::enrol() {
  auto made = std::make_unique<Thread>(contexts_, stacks_);
  Thread& thread = *made;
  std::unique_lock lock(mutex_);
  live_[&thread] = std::move(made);
  lock.unlock();
  pthread_once(&exit_key_made, [] { pthread_key_create(&exit_key, on_thread_exit); });
  pthread_setspecific(exit_key, this);
  return *(Thread::current = &thread);
}

void ThreadList::forget_current() {
  Thread::current = nullptr;
  corral_binding_in_progress = false;
}

void ThreadList::on_thread_exit(void* list) {
  Thread* ending = Thread::current;
  if (ending == nullptr) return;
  // Other libraries' destructors for this thread may still call CUDA, so this one puts itself off for a round.
  // No longer: a thread first seen in such a destructor would reach the last round, in which sanitizers end it.
  if (++ending->exit_rounds < 2) {
    pthread_setspecific(exit_key, list);
    return;
  }
  forget_current();
  guarded([&] {
    std::vector<Use*> uses;
    ending->binder.for_each_use([&](Use& use) { uses.push_back(&use); });
    for (Use* use : uses) {
      use->context.unless_ending([&] {
        if (use->life == use->context.life()) use->context.waiter.hand_back(std::exchange(use->event, nullptr));
      });
    }
    static_cast<ThreadList*>(list)->retire(*ending);
  });
}

void ThreadList::retire(Thread& thread) {
  constexpr std::size_t kept_apart = 1000;
  report::Thread summary = thread.summary();
  summary.name = thread_name(thread.tid);
  summary.exited = true;

  const std::lock_guard lock(mutex_);
  const auto owner = live_.extract(&thread);
  main_chose_ = main_chose_ || (thread.is_main && thread.binder.ever_chose());
  thread.binder.for_each_use([&](const Use& use) { ended_uses_[use.context.id].add(use); });
  for (report::DefaultBinding& binding : thread.binder.bindings()) {
    if (binding.culprit.tid == thread.tid) binding.culprit.thread_name = summary.name;
    const auto [entry, is_new] =
        ended_bindings_.try_emplace({binding.context, binding.culprit.stack, binding.culprit.call, binding.main_thread,
                                     binding.made_context, binding.asked_first, binding.chose_later, binding.activity,
                                     binding.selects_a_read_default, binding.repaired_to},
                                    binding);
    if (is_new) continue;
    ++entry->second.threads;
    entry->second.allocated += binding.allocated;
  }

  for (const report::CallCount& calls : summary.calls) ended_calls_ += calls.count;
  if (summary.calls.empty()) return;
  if (thread.is_listed_alone && ended_.size() < kept_apart) return ended_.push_back(std::move(summary));
  const auto [entry, is_new] = merged_.try_emplace(thread.started_by, summary);
  if (is_new) return;
  ++entry->second.count;
  for (const report::CallCount& calls : summary.calls) add_calls(entry->second, calls);
}

std::vector<report::Thread> ThreadList::list() const {
  std::unique_lock lock(mutex_);
  std::vector<report::Thread> threads = ended_;
  for (const auto& [origin, group] : merged_) threads.push_back(group);
  for (const auto& [key, thread] : live_) {
    if (report::Thread summary = thread->summary(); !summary.calls.empty()) threads.push_back(std::move(summary));
  }
  lock.unlock();

  for (report::Thread& thread : threads) {
    if (!thread.exited) thread.name = thread_name(thread.tid);
  }
  std::stable_sort(threads.begin(), threads.end(), [](const auto& one, const auto& other) {
    return std::pair(!one.main, one.tid) < std::pair(!other.main, other.tid);
  });
  return threads;
}

void ThreadList::add_facts(report::Facts& facts) const {
  // A context made since the facts were begun is not among them, and waits for the next review.
  const auto known = [&](int context) { return static_cast<std::size_t>(context) < facts.contexts.size(); };
  const auto add_binding = [&](const report::DefaultBinding& binding) {
    if (binding.repaired_to || known(binding.context))
      (binding.selects_a_read_default ? facts.chosen_defaults : facts.bindings).push_back(binding);
  };
  const std::lock_guard lock(mutex_);
  facts.main_thread_chose = main_chose_;
  for (const auto& [likeness, binding] : ended_bindings_) add_binding(binding);
  std::map<int, UseTotals> totals = ended_uses_;
  for (const auto& [key, thread] : live_) {
    if (thread->is_main) facts.main_thread_chose = thread->binder.ever_chose();
    for (const report::DefaultBinding& binding : thread->binder.bindings()) add_binding(binding);
    thread->binder.for_each_use([&](const Use& use) { totals[use.context.id].add(use); });
  }
  for (const auto& [id, total] : totals) {
    if (!known(id)) continue;
    facts.contexts[id].allocated = total.allocated;
    facts.contexts[id].pinned = total.pinned;
    facts.contexts[id].made_objects = total.made_objects;
  }
}

std::uint64_t ThreadList::calls() const {
  const std::lock_guard lock(mutex_);
  std::uint64_t calls = ended_calls_;
  for (const auto& [key, thread] : live_) {
    thread->binder.for_each_use([&](const Use& use) {
      for (const Use::Calls& made : use.calls) calls += made.count.get();
    });
  }
  return calls;
}

}  // namespace corral
