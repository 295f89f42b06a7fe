#include "tests/sim/driver/engine.hpp"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/sim/driver/state.hpp"

namespace sim {
namespace {

constexpr std::chrono::microseconds polling_interval{250};

bool must_follow(const Stream& later, const Stream& earlier) {
  if (later.id == Stream::whole_context && earlier.context->owner == later.context) return true;
  if (earlier.id == Stream::barrier && later.context->owner == earlier.context) return true;
  if (later.context != earlier.context) return false;
  if (later.id == earlier.id || later.id == Stream::whole_context || earlier.id == Stream::barrier) return true;
  return later.blocking && earlier.blocking && (later.id == Stream::legacy || earlier.id == Stream::legacy);
}

/// Programs set the flag with a plain store, as they may for a real GPU.
__attribute__((no_sanitize("thread"), noinline)) bool is_set(const volatile int* flag) { return *flag != 0; }

bool all_done(const std::vector<Work>& works) { return std::all_of(works.begin(), works.end(), is_done); }

void take_effect(const Stream& stream, const Task& task) {
  if (!task.effect || stream.context->owner->sticky_error != CUDA_SUCCESS) return;
  const CUresult error = task.effect();
  if (error == CUDA_SUCCESS) return;
  for (Context& context : driver().contexts) {
    if (context.active && context.device == stream.context->device) context.sticky_error = error;
  }
}

}  // namespace

Work Engine::submit(const Stream& stream, Task task, const Work& also_after) {
  std::vector<Work> prerequisites = ahead_of(stream);
  if (!is_done(also_after)) prerequisites.push_back(also_after);
  const bool ready = prerequisites.empty();
  if (ready && task.duration.count() == 0 && !task.until && !task.callback) {
    take_effect(stream, task);
    return nullptr;
  }
  Work work = std::make_shared<Operation>(Operation{stream, std::move(task), std::move(prerequisites)});
  unfinished_.push_back(work);
  last_on_busy_streams_[stream] = work;
  if (!threads_started_) start_threads();
  if (ready) work_changed_.notify_one();
  return work;
}

std::vector<Work> Engine::ahead_of(const Stream& stream) const {
  std::vector<Work> ahead;
  for (const auto& [busy, last] : last_on_busy_streams_) {
    if (must_follow(stream, busy)) ahead.push_back(last);
  }
  return ahead;
}

void Engine::wait(const std::vector<Work>& works) {
  if (all_done(works)) return;
  // The real driver spins, so its waits are no cancellation points.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  std::unique_lock held(lock_, std::adopt_lock);
  work_finished_.wait(held, [&] { return all_done(works); });
  held.release();
  pthread_setcancelstate(cancel_state, nullptr);
}

void Engine::abandon(const Context& context) {
  for (const Work& work : unfinished_) {
    if (work->stream.context == &context || work->stream.context->owner == &context) finish(work);
  }
  work_changed_.notify_one();
}

void Engine::start_threads() {
  threads_started_ = true;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([this] { run_work(); }).detach();
  std::thread([this] { run_callbacks(); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Engine::run_work() {
  std::unique_lock held(lock_);
  for (;;) {
    // Prerequisites come earlier in the list, so one pass does all that can be done.
    for (const Work& work : unfinished_) advance(work);
    unfinished_.remove_if(is_done);
    if (unfinished_.empty()) {
      work_changed_.wait(held);
    } else {
      work_changed_.wait_for(held, polling_interval);
    }
  }
}

void Engine::run_callbacks() {
  this_thread().runs_callbacks = true;
  std::unique_lock held(lock_);
  for (;;) {
    callback_queued_.wait(held, [&] { return !callbacks_.empty(); });
    const Work work = std::move(callbacks_.front());
    callbacks_.pop_front();
    if (is_done(work)) continue;
    held.unlock();
    work->task.callback();
    held.lock();
    finish(work);
    work_changed_.notify_one();
  }
}

void Engine::advance(const Work& work) {
  if (is_done(work) || !all_done(work->prerequisites)) return;
  const Task& task = work->task;
  if (work->stream.context->owner->sticky_error != CUDA_SUCCESS) return finish(work);
  if (!work->started_at) {
    work->started_at = Clock::now();
    if (task.callback) {
      callbacks_.push_back(work);
      callback_queued_.notify_one();
    }
  }
  if (task.callback || Clock::now() < *work->started_at + task.duration || (task.until && !is_set(task.until))) return;
  take_effect(work->stream, task);
  finish(work);
}

void Engine::finish(const Work& work) {
  work->finished_at = Clock::now();
  work->prerequisites.clear();
  const auto last = last_on_busy_streams_.find(work->stream);
  if (last != last_on_busy_streams_.end() && last->second == work) last_on_busy_streams_.erase(last);
  work_finished_.notify_all();
}

}  // namespace sim
