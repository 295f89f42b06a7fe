// Waiting for one context's GPU work, as the driver's free does, without ever ending a graph capture.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "pool/deferred_list.hpp"
#include "shim/contexts/captures.hpp"
#include "shim/contexts/combiner.hpp"
#include "shim/contexts/wait_times.hpp"
#include "shim/driver/driver.hpp"

namespace corral {

class Waiter {
 public:
  Waiter(const Driver& driver, const Captures& captures, CUcontext context)
      : driver_(driver), captures_(captures), context_(context) {}

  /// Waits for all work so far, and returns what the driver's free would. `event` is the caller's to keep between
  /// calls, and to hand back in the end; it may start null.
  CUresult wait(CUevent& event) {
    const CUresult begun = begin_wait(event);
    return finish_wait(begun, event);
  }
  CUresult wait();
  /// Its two halves. The first does not block, and after any answer but success the second must follow.
  CUresult begin_wait(CUevent& event);
  CUresult finish_wait(CUresult begun, CUevent event);
  void hand_back(CUevent event);

  /// Whether all work so far is done, with no fault. False too where that cannot be asked now.
  bool is_idle(CUevent& event) {
    return CUDA_SUCCESS == combiner_.share(found_idle_, [&] { return record_and_query(event); });
  }

  /// Whether the driver's free would return without waiting, as it does after a fault too.
  bool is_at_rest();

  /// What the driver would say to a stream-ordered free on `stream` while a capture is on.
  CUresult try_free_async(CUstream stream);

  /// Marks the work so far, for `pass_fence`. False if that cannot be done now.
  bool set_fence();

  // A free may only owe its fence, which is then set before the next work, and serves all frees since the last. While
  // all work goes to the legacy stream, its order protects a freed block, and the fence is for a later stream's sake.
  void assume_single_stream() { state_ = debtor | may_owe | single_stream; }

  bool has_single_stream() const { return (state_.load(std::memory_order_relaxed) & single_stream) != 0; }

  /// Stands for `set_fence`, and on a single stream for `pass_fence` too.
  pool::Clearance owe_fence() {
    unsigned state = state_.load(std::memory_order_acquire);
    do {
      if ((state & may_owe) == 0) return pool::Clearance::none;
    } while ((state & owing) == 0 && !state_.compare_exchange_weak(state, state | owing));
    return (state & single_stream) != 0 ? pool::Clearance::at_once : pool::Clearance::deferred;
  }

  /// False if it stays owed.
  bool set_owed_fence() { return (state_.load(std::memory_order_acquire) & (owing | paying)) == 0 || pay_alone(); }

  /// Makes the later work of all streams follow the frees so far.
  void share_single_stream();
  void leave_single_stream();

  enum class Fence : std::uint8_t {
    if_finished,
    on_gpu,  ///< Later work in this context waits, and the host does not.
    on_host,
  };

  /// Whether whatever comes next is ordered after the latest fence.
  bool pass_fence(Fence how);

  /// The same with an event of the caller's, which may start null. Neither blocks. Both give CUDA_ERROR_NOT_SUPPORTED
  /// where they cannot be done now.
  CUresult set_mark(CUevent& event);
  CUresult query_mark(CUevent event);

  /// For a timer: sets a milestone after the work so far, unless the GPU has yet to reach the one before. Returns
  /// whether it has reached that.
  bool renew_milestone();

  /// Whether the milestones show that all work is done which was queued by `time`, as `now()` tells it. It never
  /// blocks.
  bool has_finished(Time time);

  /// For a capture that is listed, and about to begin. Returns once no fence is owed, and no thread is in a call that
  /// it began before it could see that capture.
  void before_capture();

  /// Runs `driver_call`, which returns whether it ended the context, while no thread uses an event of ours in it.
  bool stand_aside(const std::function<bool()>& driver_call);

  /// For a new context. The events of the old one went with it.
  void begin_again(CUcontext context);

  WaitTimes times;

 private:
  // A debtor may owe, except from a capture's beginning until a fence is set after its end.
  static constexpr unsigned debtor = 1, may_owe = 2, single_stream = 4, owing = 8, paying = 16;

  bool may_call() const { return !captures_.any() && !ended_; }
  CUresult record(CUevent& event);
  CUresult record_and_query(CUevent& event) {
    const CUresult recorded = record(event);
    return recorded == CUDA_SUCCESS ? driver_.event_query(event) : recorded;
  }
  CUresult record_unchecked(CUevent& event);
  CUresult record_fence(unsigned state);
  CUresult pay(unsigned state);
  void drain();
  bool pay_alone();
  bool pass_latest_fence(Fence how);
  bool reach_milestone();
  CUevent take_event();
  CUresult synchronize(CUevent event);
  CUresult wait_through_driver();
  CUresult free_dummy(auto free);

  const Driver& driver_;
  const Captures& captures_;
  std::atomic<CUcontext> context_;
  Combiner combiner_;
  Combiner::Success found_idle_{0};
  Combiner::Success fenced_{0};
  Mutex<> mutex_;
  std::vector<CUevent> spare_events_;
  std::atomic<CUdeviceptr> spare_dummy_{0};
  std::atomic<CUevent> fence_{nullptr};  // Set inside the combiner.
  CUevent milestone_ = nullptr;          // These three are used inside the combiner.
  std::optional<Time> milestone_set_;    // While it is ahead.
  Time finished_before_{};
  std::atomic<unsigned> state_{0};
  std::atomic<bool> ended_{false};  // Also set while the context may be about to end.
  std::atomic<int> synchronizing_{0};
};

}  // namespace corral
