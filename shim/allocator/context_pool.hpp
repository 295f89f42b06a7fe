// One context's pool of one kind of memory: it decides whether a call is served or forwarded, and what a free waits
// for.
#pragma once

#include "shim/allocator/allocator.hpp"
#include "shim/backing/managed_backing.hpp"
#include "shim/backing/pinned_backing.hpp"
#include "shim/guard/guarded_backing.hpp"

namespace corral {

class ContextPool final : public Heap {
 public:
  ContextPool(const Allocator& allocator, Context& owner, Kind of, unsigned index, const pool::Policy& policy,
              bool pools, std::unique_ptr<Backing> source);

  /// Every heap is one.
  static ContextPool& of(Heap& heap) { return static_cast<ContextPool&>(heap); }

  bool alive() override { return context.alive(); }
  bool surrounds(Address address) const override { return guard != nullptr && guard->surrounds(address); }

  /// Requires this context, or a green one of it, to be current, and 0 < size <= pool::largest_request.
  pool::Grant allocate(Bytes size, Thread& thread, ApiCall call, bool may_pool);

  /// Counts an allocation that the driver has made for the program.
  void adopt(Address address, Bytes size, Thread& thread, ApiCall call);

  /// The usual free, where nothing has to be waited for. Returns the block's size; or 0, having done nothing.
  Bytes free_at_once(Address address, Thread& thread, CUevent& event);

  /// `event` is the calling thread's, for Waiter::wait; it may be null.
  CUresult free(const pool::Freeing& freeing, Thread& thread, ApiCall call, CUevent* event);
  CUresult free_async(const pool::Freeing& freeing, Thread& thread, CUstream stream);

  /// What the pool would release if memory ran out now.
  Bytes reclaimable();
  void release_idle();

  /// Releases what is no longer worth keeping. For a timer.
  void review();

  /// Forgets everything: the context has gone, and its memory with it.
  void drop();

  /// Begins to serve, in the context's first life or after `drop`.
  void open();

  Context& context;
  const std::unique_ptr<Backing> backing;
  GuardedBacking* const guard;  ///< The same, or null.

 private:
  pool::Grant allocate_slowly(Bytes size, Thread& thread, pool::Caller caller, ApiCall call, bool pooled);
  pool::Grant hand_over(Address address, Bytes size, pool::Tag tag, ApiCall call, bool is_new = false);
  void fill_and_publish(const pool::Event& event, ApiCall call, bool is_new);
  void publish_free(const pool::Freeing& freeing, int tid, ApiCall call);
  CUresult free_directly(const pool::Freeing& freeing, Thread& thread, ApiCall call, auto driver_free);
  CUresult free_guarded(const pool::Freeing& freeing, Thread& thread, ApiCall call, std::optional<CUstream> stream);
  report::Waiting free_call() const {
    return kind == Kind::pinned ? report::Waiting::free_host : report::Waiting::free;
  }
  bool has_other_users() const;
  CUresult wait_for_users(Thread& thread, CUevent* event);
  CUresult wait_long(Thread& thread, CUresult begun, CUevent* event);
  void wait_for_other_contexts();
  bool settle_deferred(Waiter::Fence how);
  Waiter::Fence fence_for_reuse() const;

  const Allocator& allocator_;
  const Captures& captures_;
  const Purpose purpose_;
  const bool pools_;
  const bool fences_;
  const bool publishes_;
  const bool fills_;
  const bool fills_or_publishes_;
  const bool frees_at_once_;
  std::atomic<bool> expects_idle_{false};  // The latest free was of a pooled block, and had nothing to wait for.
};

/// A context's pools. Pinned memory has one for each combination of the portable and mapped flags.
class ContextPools final : public Context::Attachment {
 public:
  ContextPools(const Allocator& allocator, Context& context);

  void begin_life() override;

  static ContextPools& of(const Context& context) { return static_cast<ContextPools&>(*context.attachment); }

  static constexpr unsigned pooled_flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;

  /// Other flags than those are counted in it, and never served from it.
  ContextPool& pinned(unsigned flags) { return pinned_[flags & pooled_flags]; }

  void for_each(auto visit) {
    visit(device);
    visit(managed);
    for (ContextPool& pool : pinned_) visit(pool);
  }

  ContextPool device;
  ContextPool managed;

 private:
  const Allocator& allocator_;
  std::deque<ContextPool> pinned_;
};

}  // namespace corral
