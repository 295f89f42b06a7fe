// A heap is one way to serve one kind of memory in one context. This one leaves every allocation to the driver, and
// only counts it. The others derive from it, and override what they do differently.
#pragma once

#include "host/startup.hpp"
#include "pool/pool.hpp"
#include "report/report.hpp"
#include "shim/backing/backing.hpp"
#include "shim/contexts/thread.hpp"

namespace corral {

class Heap {
 public:
  /// How the layers above hear of what is rare.
  class Listener {
   public:
    virtual void heap_grows(const Heap& heap, Bytes size, bool after) = 0;
    virtual void heap_released(const Heap& heap, Bytes size) = 0;

   protected:
    ~Listener() = default;
  };

  struct Parts {
    Contexts& contexts;
    Listener& listener;
    Context& context;
    Kind kind;
    pool::Policy policy;
  };
  Heap(const Parts& parts, std::unique_ptr<Backing> source);
  virtual ~Heap() = default;

  // Allocating requires this context, or a green one of it, to be current, and 0 < size <= pool::largest_request.

  /// A block from the memory at hand, or 0.
  virtual Address reuse(Bytes size, pool::Caller caller);

  /// A block from the backing. `failed` is the attempt before, if room has been made since. With `on_device`,
  /// the rest of it may lie on the host.
  pool::Attempt acquire(Bytes size, pool::Caller caller, bool may_keep, const pool::Attempt* failed,
                        std::optional<Bytes> on_device = {});
  virtual bool can_place() const { return false; }

  /// The usual free, where nothing has to be waited for. Returns the block's size; or 0, having done nothing. `event`
  /// is the calling thread's, for Waiter::wait. Not for managed memory, whose blocks must be renewed.
  virtual Bytes free_at_once(Address address, Thread& thread, CUevent& event);

  // These end a free that `blocks` has begun. Here `event` may be null.
  virtual CUresult free(const pool::Freeing& block, Thread& thread, CUevent* event);
  virtual CUresult free_async(const pool::Freeing& block, Thread& thread, CUstream stream);

  /// Whether a free of this block will succeed, and yet leave it alive.
  virtual bool outlives_free(Address /*block*/) const { return false; }

  /// Whether a block may have had an earlier owner.
  virtual bool reuses() const { return false; }

  /// What it would release if memory ran out now.
  virtual Bytes reclaimable() { return 0; }
  virtual void release_idle() {}

  /// Releases what is no longer worth keeping. For a timer.
  virtual void review() {}

  /// Whether an address outside its chunks is still none of the driver's business.
  virtual bool surrounds(Address /*address*/) const { return false; }

  /// The driver's allocation around a block that lies in `chunk`. None if it cannot be given to another process.
  virtual std::optional<Extent> exportable(Address /*block*/, Extent chunk) { return chunk; }

  /// A copy has been refused, since it runs outside a block of this heap's.
  virtual void note_overrun(Thread& /*thread*/, std::string_view /*call*/, Extent /*copy*/) {}

  virtual void context_began() {}
  virtual void admit_peer(const Device& /*peer*/) {}

  /// The context, or the process, may be about to end.
  virtual void before_end() {}

  /// Adds its figures to the device's.
  virtual void describe(report::Device& copy) const;

  /// Whether a malloc or a free is allowed during a capture, or after a fault, is for the driver to say.
  bool defers_to_driver() const { return context.failed() || contexts_.captures.any(); }

  const Kind kind;
  Context& context;
  Device& device = context.device;
  const std::unique_ptr<Backing> backing;
  pool::Pool blocks;

 protected:
  virtual pool::Attempt grow(Bytes size, pool::Caller caller, bool /*may_keep*/) {
    return blocks.forward(size, caller);
  }

  virtual pool::Attempt place(Bytes /*size*/, pool::Caller /*caller*/, Bytes /*on_device*/) {
    return {{.error = pool::out_of_memory}};
  }

  /// Ends the free of a block that is an allocation of its own, by the outcome of `give_back`.
  CUresult free_directly(const pool::Freeing& block, Thread& thread, const std::function<CUresult()>& give_back);

  /// Waits for all that the driver's free would, once Waiter::begin_wait has said `begun` of `event`, if there is one.
  CUresult wait_for_users(Thread& thread, CUresult begun, CUevent* event);
  bool has_other_users() const { return context.has_peers() || (kind != Kind::device && contexts_.live().size() > 1); }

  /// Waits for the chunks that other threads are releasing.
  void await_releases() const;

  static pool::Caller caller_of(const Thread& thread) { return {{static_cast<std::uint32_t>(thread.tid)}, now()}; }

  Contexts& contexts_;
  Listener& listener_;

 private:
  report::Waiting free_call() const {
    return kind == Kind::pinned ? report::Waiting::free_host : report::Waiting::free;
  }
};

/// A context's heaps.
struct ContextHeaps : Context::Attachment {
  static ContextHeaps& of(const Context& context) { return static_cast<ContextHeaps&>(*context.attachment); }

  /// Pinned memory has a heap for each combination of these. Other flags are counted in those, and never served.
  static constexpr unsigned pooled_flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;

  Heap& device() const { return *all[0]; }
  Heap& of_kind(Kind kind, unsigned flags = 0) const {
    return *all[kind == Kind::device ? 0 : kind == Kind::managed ? 1 : 2 + (flags & pooled_flags)];
  }

  std::array<std::unique_ptr<Heap>, 3 + pooled_flags> all;
};

}  // namespace corral
