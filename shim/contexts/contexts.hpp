// The process's contexts: their beginnings, their ends, and their faults.
#pragma once

#include <deque>
#include <map>

#include "base/live_list.hpp"
#include "shim/contexts/context.hpp"
#include "shim/contexts/default_reads.hpp"
#include "shim/contexts/waits.hpp"
#include "shim/ledger/ledger.hpp"

namespace corral {

inline constexpr std::size_t most_contexts = 1024;  // No machine has the memory for so many.

class Contexts {
 public:
  /// How the layers above hear of contexts and bindings.
  class Listener {
   public:
    /// Under the list's lock.
    virtual std::unique_ptr<Context::Attachment> attach_to(Context& context) = 0;
    virtual void context_began(Context& context) = 0;

    /// Not at exit, when the runtime releases its contexts: the report should show what the program left.
    virtual void context_ended(Context& context) = 0;

    /// Something that the stray rules look at is new; `binding` is given if that is all.
    virtual void facts_changed(const report::DefaultBinding* binding = nullptr) = 0;

   protected:
    ~Listener() = default;
  };

  Contexts(const Driver& with, Ledger& ledger, Listener& told) : driver(with), listener(told), ledger_(ledger) {}

  const auto& live() const { return live_; }
  Context* find(CUcontext handle) const;
  Context* primary_of(CUdevice device) const;

  /// Every record, by id.
  std::vector<Context*> all();

  Context& with_id(int id);

  /// For whoever keeps more of a context than `begin_life` renews.
  void keep_every_record() { reuses_records_ = false; }

  /// Records a context that the driver has made. Returns null if it is known already.
  Context* add(CUcontext handle, CUdevice device, bool primary, const report::Culprit& maker);

  /// Keep it from before a call that may make a context until that has been added.
  std::unique_ptr<Meter::Making> prepare_for(CUdevice device) {
    Device* known = ledger_.device_if_any(device);
    return known != nullptr ? std::make_unique<Meter::Making>(known->meter) : nullptr;
  }

  /// Runs `driver_call`, which returns whether it ended the context.
  void maybe_end(Context& context, const std::function<bool()>& driver_call);

  /// For a context that is being attached to: if it is the only one, its frees can rely on the legacy stream's order.
  void assume_single_stream(Context& context);
  bool has_single_stream() const { return single_stream_.load(std::memory_order_acquire) != nullptr; }
  /// Before a call that makes or uses any other stream.
  void leave_single_stream();

  /// Whether `before_work` has anything to do.
  bool minds_work() const { return minds_work_.load(std::memory_order_relaxed); }
  void mind_work() { minds_work_ = true; }
  void use_gate() { minds_work_ = uses_gate_ = true; }

  /// Keep the result through any call that queues what may wait for a later one, as a kernel may.
  [[nodiscard]] std::shared_lock<std::shared_mutex> before_work();

  /// The same for any other call that touches memory, or begins a capture.
  [[nodiscard]] std::shared_lock<std::shared_mutex> pass_gate() {
    fence_streams();
    return enter_gate();
  }

  /// Before a copy, which would hold other streams up from inside a fence; and before a wait, after which freed blocks
  /// should count as free.
  void fence_streams() {
    if (minds_work() && !has_single_stream()) set_owed_fence();
  }

  /// Pages can move only while nothing uses them. And a free that waits for the GPU could deadlock, if no one asked for
  /// it. So this runs `action` only if all contexts come to rest within `patience`, and lets no work start until it is
  /// done. Requires `use_gate` from some time before.
  void while_at_rest(Time patience, const std::function<void()>& action);

  /// Runs `action` with one of the device's contexts current, in relaxed capture mode; or not at all.
  void on_device(const Device& device, const std::function<void()>& action) const;

  /// What the device has free. None if it has no context to ask in.
  std::optional<Bytes> free_on(Device& device) const;

  /// After a call has given a sticky error.
  void find_failures() const;

  // A green context works in its device's primary context, and keeps that alive.
  void add_green(void* green, Context& primary);
  Context* remove_green(void* green);

  const Driver& driver;
  Listener& listener;
  Captures captures;
  DefaultReads default_reads;
  Waits waits;

  /// From when `exit` reaches the CUDA runtime's own clean-up. corral then asks no more of the driver by itself.
  std::atomic<bool> exiting{false};

 private:
  /// A record for a new context. Requires the lock.
  Context& record_for(CUcontext handle, CUdevice device, bool primary, const report::Culprit& maker);

  void set_owed_fence();
  std::shared_lock<std::shared_mutex> enter_gate() {
    return uses_gate_.load(std::memory_order_relaxed) ? queue_at_gate() : std::shared_lock<std::shared_mutex>();
  }
  std::shared_lock<std::shared_mutex> queue_at_gate();

  Ledger& ledger_;
  Mutex<Rank::contexts> mutex_;
  LiveList<Context, most_contexts> live_;
  std::deque<Context> all_;
  std::vector<Context*> spare_;  // Records that can serve another life.
  bool reuses_records_ = true;
  std::map<void*, Context*> greens_;
  std::atomic<Context*> single_stream_{nullptr};
  std::atomic<Context*> debtor_{nullptr};  // The context whose frees may owe a fence.
  std::atomic<bool> minds_work_{false};
  std::atomic<bool> uses_gate_{false};
  std::atomic<int> closers_{0};  // That wait for the gate to empty.
  alignas(64) std::shared_mutex gate_;
};

}  // namespace corral
