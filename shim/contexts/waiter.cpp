#include "shim/contexts/waiter.hpp"

#include "base/wait_until.hpp"
#include "host/startup.hpp"

namespace corral {

// cuCtxSynchronize would end a capture that another thread began while it waited. Recording an event does not wait,
// so it fits inside the combiner, and waiting for the event afterwards is allowed in relaxed mode.
CUresult Waiter::begin_wait(CUevent& event) {
  return combiner_.share(found_idle_, [&] {
    const CUresult answer = record_and_query(event);
    if (answer == CUDA_ERROR_NOT_READY) ++synchronizing_;
    return answer;
  });
}

CUresult Waiter::finish_wait(CUresult begun, CUevent event) {
  if (begun == CUDA_SUCCESS) return begun;
  return begun == CUDA_ERROR_NOT_READY ? synchronize(event) : wait_through_driver();
}

/// Inside the combiner.
CUresult Waiter::record(CUevent& event) { return may_call() ? record_unchecked(event) : CUDA_ERROR_NOT_SUPPORTED; }

CUresult Waiter::record_unchecked(CUevent& event) {
  if (event == nullptr && (event = take_event()) == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  return driver_.ctx_record_event(context_, event);
}

[[gnu::noinline]] CUresult Waiter::wait() {
  CUevent event = nullptr;
  const CUresult result = wait(event);
  hand_back(event);
  return result;
}

bool Waiter::is_at_rest() {
  CUevent event = nullptr;
  const CUresult result = combiner_.run_alone([&] { return record_and_query(event); });
  hand_back(event);
  return result == CUDA_SUCCESS || is_sticky(result);
}

void Waiter::hand_back(CUevent event) {
  const std::lock_guard lock(mutex_);
  if (event != nullptr) spare_events_.push_back(event);
}

/// Calls `free` on a tiny allocation made for the purpose. The driver then waits, refuses or ends a capture exactly
/// as it would have for the program's own.
CUresult Waiter::free_dummy(auto free) {
  CUdeviceptr dummy = spare_dummy_.exchange(0);
  if (dummy == 0) {
    const CurrentContext current(driver_, context_);
    const RelaxedCapture relaxed(driver_);
    if (const CUresult result = driver_.mem_alloc(&dummy, 1); result != CUDA_SUCCESS) return result;
  }
  const CUresult result = free(dummy);
  if (result != CUDA_SUCCESS) spare_dummy_ = dummy;
  return result;
}

[[gnu::noinline]] CUresult Waiter::wait_through_driver() {
  const CUresult result = free_dummy(driver_.mem_free);
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return result;

  // The device is full to the last page, but a free of pinned memory waits too.
  const CurrentContext current(driver_, context_);
  void* dummy = nullptr;
  if (const RelaxedCapture relaxed(driver_); driver_.host_alloc(&dummy, 1, 0) != CUDA_SUCCESS) return result;
  return driver_.host_free(dummy);
}

CUresult Waiter::try_free_async(CUstream stream) {
  return free_dummy([&](CUdeviceptr dummy) { return driver_.mem_free_async(dummy, stream); });
}

/// Inside the combiner. If frees could owe in `state`, no capture has begun in the driver, though one may be listed.
CUresult Waiter::record_fence(unsigned state) {
  CUevent fence = fence_.load(std::memory_order_relaxed);
  const CUresult result = (state & may_owe) != 0 && !ended_ ? record_unchecked(fence) : record(fence);
  fence_.store(fence, std::memory_order_release);
  return result;
}

bool Waiter::set_fence() {
  return CUDA_SUCCESS == combiner_.share(fenced_, [&] {
    if ((state_ & debtor) != 0 && may_call()) state_ |= may_owe;
    return record_fence(state_);
  });
}

/// Inside the combiner. The debt is cleared before the record, so a free that still saw it is covered. Other threads'
/// work waits meanwhile, or a kernel that spins could get ahead of the fence.
CUresult Waiter::pay(unsigned state) {
  if ((state & owing) == 0) return CUDA_SUCCESS;
  state_ ^= owing | paying;
  const CUresult result = record_fence(state);
  if (result != CUDA_SUCCESS) state_ |= owing;
  state_ &= ~paying;
  return result;
}

bool Waiter::pay_alone() {
  return CUDA_SUCCESS == combiner_.run_alone([&] { return pay(state_); });
}

void Waiter::before_capture() {
  combiner_.run_alone([&] { return pay(state_.fetch_and(~may_owe)); });
}

void Waiter::share_single_stream() {
  // Whoever is leaving it may not have made the other streams wait yet.
  has_single_stream() ? void(pass_fence(Fence::on_gpu)) : drain();
}

void Waiter::leave_single_stream() {
  const CUresult result = combiner_.run_alone([&] {
    const unsigned before = state_.fetch_and(~single_stream);
    if ((before & single_stream) == 0) return CUDA_SUCCESS;
    if (const CUresult paid = pay(before); paid != CUDA_SUCCESS || fence_ == nullptr) return paid;
    return may_call() ? driver_.ctx_wait_event(context_, fence_) : CUDA_ERROR_NOT_SUPPORTED;
  });
  if (result != CUDA_SUCCESS && !ended_) wait_through_driver();
}

bool Waiter::pass_fence(Fence how) {
  const bool is_set = set_owed_fence();
  return pass_latest_fence(how) && is_set;
}

bool Waiter::pass_latest_fence(Fence how) {
  CUevent fence = fence_.load(std::memory_order_acquire);
  if (fence == nullptr) return true;
  const CUresult result = combiner_.run_alone([&] {
    if (!may_call()) return CUDA_ERROR_NOT_SUPPORTED;
    // Asking first would gain nothing: the driver skips a finished event sooner than it answers a query.
    return how == Fence::on_gpu ? driver_.ctx_wait_event(context_, fence) : driver_.event_query(fence);
  });
  if (result != CUDA_ERROR_NOT_READY && result != CUDA_ERROR_NOT_SUPPORTED) return result == CUDA_SUCCESS;
  if (how == Fence::if_finished) return false;
  ++synchronizing_;
  if (!ended_) return synchronize(fence) == CUDA_SUCCESS;
  --synchronizing_;
  return false;
}

CUresult Waiter::set_mark(CUevent& event) {
  return combiner_.run_alone([&] { return record(event); });
}

CUresult Waiter::query_mark(CUevent event) {
  return combiner_.run_alone([&] { return may_call() ? driver_.event_query(event) : CUDA_ERROR_NOT_SUPPORTED; });
}

/// Inside the combiner. Returns whether none is ahead.
bool Waiter::reach_milestone() {
  if (milestone_set_ && may_call() && driver_.event_query(milestone_) == CUDA_SUCCESS)
    finished_before_ = *std::exchange(milestone_set_, std::nullopt);
  return !milestone_set_;
}

bool Waiter::renew_milestone() {
  return CUDA_SUCCESS == combiner_.run_alone([&] {
    if (!reach_milestone()) return CUDA_ERROR_NOT_READY;
    const Time time = now();
    const CUresult result = record(milestone_);
    if (result == CUDA_SUCCESS) milestone_set_ = time;
    return result;
  });
}

bool Waiter::has_finished(Time time) {
  return CUDA_SUCCESS == combiner_.run_alone([&] {
    if (time >= finished_before_) reach_milestone();
    return time < finished_before_ ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

void Waiter::drain() {
  combiner_.run_alone([] { return CUDA_SUCCESS; });
}

// An event must not be in use while its context is destroyed, as happens when a program exits with other threads
// still freeing. Most waits end with the GPU's work, which the destruction waits for too; but the
// call may be a release that destroys nothing, so it is not held up for ever.
bool Waiter::stand_aside(const std::function<bool()>& driver_call) {
  ended_ = true;
  drain();
  wait_until([&] { return synchronizing_ == 0; }, std::chrono::seconds(1));
  ended_ = driver_call();
  return ended_;
}

void Waiter::begin_again(CUcontext context) {
  combiner_.run_alone([&] {
    const std::lock_guard lock(mutex_);
    context_ = context;
    spare_events_.clear();
    spare_dummy_ = 0;
    fence_ = milestone_ = nullptr;
    milestone_set_.reset();
    state_ = 0;
    ended_ = false;
    return CUDA_SUCCESS;
  });
}

[[gnu::noinline]] CUevent Waiter::take_event() {
  {
    const std::lock_guard lock(mutex_);
    if (!spare_events_.empty()) {
      CUevent event = spare_events_.back();
      spare_events_.pop_back();
      return event;
    }
  }
  // A program that asked its waits to sleep, rather than spin, gets the same from ours.
  const CurrentContext current(driver_, context_);
  unsigned flags = 0;
  driver_.current_flags(&flags);
  const bool sleeps = (flags & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_BLOCKING_SYNC;
  CUevent event = nullptr;
  const CUresult result = driver_.event_create(&event, CU_EVENT_DISABLE_TIMING | (sleeps ? CU_EVENT_BLOCKING_SYNC : 0));
  return result == CUDA_SUCCESS ? event : nullptr;
}

/// The caller has counted itself in `synchronizing_`.
[[gnu::noinline]] CUresult Waiter::synchronize(CUevent event) {
  const RelaxedCapture relaxed(driver_);
  const Time start = precise_now();
  const CUresult result = driver_.event_synchronize(event);
  times.note_wait(start, precise_now());
  --synchronizing_;
  return result;
}

}  // namespace corral
