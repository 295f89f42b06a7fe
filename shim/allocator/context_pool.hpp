// One context's pool of one kind of memory: it decides whether a call is served or forwarded, and what a free waits
// for.
#pragma once

#include "shim/guard/guarded_backing.hpp"

namespace corral {

class ContextPool;

/// What all pools share.
struct Allocator {
  /// How the layers above hear of what is rare.
  class Listener {
   public:
    virtual void pool_grows(const ContextPool& pool, Bytes size, bool after) = 0;
    virtual void pool_released(const ContextPool& pool, Bytes size) = 0;
    /// `size` is 0 where the driver does not say how much it needed.
    virtual void ran_out_of_memory(Thread& thread, Device& device, std::string_view call, Bytes size) = 0;

   protected:
    ~Listener() = default;
  };

  /// On one device, or all if null.
  void release_idle(Kind kind, const Device* device = nullptr) const;

  const settings::Settings& settings;
  const bool pooling;
  AddressMap& addresses;
  Ledger& ledger;
  Contexts& contexts;
  Listener& listener;
  Guard* const guard;  ///< Null while it is off.
};

class ContextPool final : public Heap {
 public:
  ContextPool(const Allocator& allocator, Context& owner, Kind of, unsigned index, std::unique_ptr<Backing> source);

  /// Every heap is one.
  static ContextPool& of(Heap& heap) { return static_cast<ContextPool&>(heap); }

  bool alive() override { return context.alive(); }
  bool surrounds(Address address) const override { return guard != nullptr && guard->surrounds(address); }
  bool pinned() const { return kind == Kind::pooled_pinned; }

  /// Requires this context, or a green one of it, to be current, and 0 < size <= pool::largest_request.
  pool::Grant allocate(Bytes size, Thread& thread, ApiCall call, bool may_pool);

  /// Counts an allocation that the driver has made for the program.
  void adopt(Address address, Bytes size, Thread& thread, ApiCall call);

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

  Context& context;
  const std::unique_ptr<Backing> backing;
  GuardedBacking* const guard;  ///< The same, or null.

 private:
  pool::Grant allocate_slowly(Bytes size, Thread& thread, pool::Caller caller, ApiCall call, bool pooled);
  pool::Grant hand_over(Address address, Bytes size, pool::Tag tag, ApiCall call);
  void fill_and_publish(const pool::Event& event, ApiCall call);
  void publish_free(const pool::Freeing& freeing, int tid, ApiCall call);
  CUresult free_directly(const pool::Freeing& freeing, Thread& thread, ApiCall call, auto driver_free);
  CUresult free_guarded(const pool::Freeing& freeing, Thread& thread, ApiCall call, std::optional<CUstream> stream);
  const char* name_of_free() const { return pinned() ? "cudaFreeHost" : "cudaFree"; }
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
  const bool fills_or_publishes_;
};

/// A context's pools. Pinned memory has one for each combination of the portable and mapped flags, or none.
class ContextPools final : public Context::Attachment {
 public:
  ContextPools(const Allocator& allocator, Context& context);

  static ContextPools& of(const Context& context) { return static_cast<ContextPools&>(*context.attachment); }

  /// Null if pinned memory with these flags is not pooled.
  ContextPool* pinned(unsigned flags) { return flags < pinned_.size() ? &pinned_[flags] : nullptr; }

  void for_each(auto visit) {
    visit(device);
    for (ContextPool& pool : pinned_) visit(pool);
  }

  ContextPool device;

 private:
  std::deque<ContextPool> pinned_;
};

}  // namespace corral
