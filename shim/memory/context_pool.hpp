// A context's pool over the driver: where a cudaMalloc or cudaFree goes after its hook.
#pragma once

#include "pool/pool.hpp"
#include "shim/memory/waiter.hpp"
#include "shim/threads/api_call.hpp"

namespace corral {

class Context;
class Process;
class Thread;

class ContextPool final : pool::Upstream {
 public:
  /// Of device memory; or, given `pinned_flags`, of host memory pinned with them.
  ContextPool(Process& process, Context& context, std::optional<unsigned> pinned_flags);

  bool pinned() const { return pinned_flags_.has_value(); }

  /// Requires this context, or a green one of it, to be current, and 0 < size <= pool::largest_request.
  pool::Grant allocate(Bytes size, Thread& thread, ApiCall call, bool may_pool);

  /// Counts an allocation that the driver has made for the program.
  void adopt(Address address, Bytes size, Thread& thread, ApiCall call);

  /// `event` is the calling thread's, for Waiter::wait; it may be null.
  CUresult free(const pool::Freeing& freeing, Thread& thread, CUevent* event);
  CUresult free_async(const pool::Freeing& freeing, Thread& thread, CUstream stream);

  /// What the pool would give back if memory ran out now.
  Bytes reclaimable();

  void release_idle();

  /// The trimmer's round.
  void review();

  /// Forgets everything: the context has gone, and its memory with it.
  void drop();

  Time acquire_time() const { return Time(acquire_time_.load()); }
  Time release_time() const { return Time(release_time_.load()); }

  Context& context;
  const unsigned number;  ///< Differs from that of every other pool in the process.
  pool::Pool blocks;

 private:
  pool::Grant acquire(Bytes size, bool direct) override;
  void release(std::span<const Address> chunks, Bytes in_all) noexcept override;
  Bytes room() override;
  void make_room() override;

  pool::Grant allocate_slowly(Bytes size, pool::Caller caller, Thread& thread, ApiCall call, bool pooled);
  Address reuse_fenced(Bytes size, pool::Caller caller);
  pool::Grant hand_over(Address address, Bytes size, pool::Tag tag, ApiCall call);
  void fill(Address address, Bytes size);
  CUresult free_directly(const pool::Freeing& freeing, Thread& thread, ApiCall call, auto driver_free);
  CUresult wait_for_users(CUevent* event);
  void wait_for_other_contexts();
  bool is_used_by(const Context& other) const;
  bool fences(const pool::Freeing& freeing) const;
  bool settle_deferred(Waiter::Fence how);
  Waiter::Fence fence_for_reuse() const;
  void note_allocation(Address address, Bytes size, pool::Tag tag, ApiCall call);
  void note_free(const pool::Freeing& freeing, int tid, ApiCall call);

  Process& process_;
  const std::optional<unsigned> pinned_flags_;
  const bool observed_;  // Whether a trace or a list of peak holders wants every call.
  std::atomic<CUstream> release_stream_{nullptr};
  std::atomic<Time::rep> acquire_time_{0};
  std::atomic<Time::rep> release_time_{0};
};

}  // namespace corral
