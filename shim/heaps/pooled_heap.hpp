// The heap that keeps freed memory for reuse. It decides what a free waits for; pool/ decides what is kept.
#pragma once

#include "shim/heaps/heap.hpp"

namespace corral {

class PooledHeap : public Heap {
 public:
  PooledHeap(const Parts& parts, std::unique_ptr<Backing> source)
      : Heap(parts, std::move(source)), fences_(parts.policy.defers_frees) {}

  Address reuse(Bytes size, pool::Caller caller) final;
  Bytes free_at_once(Address address, Thread& thread, CUevent& event) final;
  CUresult free(const pool::Freeing& block, Thread& thread, CUevent* event) final;
  CUresult free_async(const pool::Freeing& block, Thread& thread, CUstream stream) final;
  bool reuses() const final { return true; }
  Bytes reclaimable() final;
  void release_idle() final;
  void review() final;

 private:
  pool::Attempt grow(Bytes size, pool::Caller caller, bool may_keep) final;
  Address reuse_deferred(Bytes size, pool::Caller caller);
  CUresult wait(Thread& thread, CUevent* event);
  bool settle_deferred(Waiter::Fence how);
  bool settle_if_many(Bytes deferred);
  Waiter::Fence fence_for_reuse() const;

  const bool fences_;
  std::atomic<bool> expects_idle_{false};  // The latest free was of a pooled block, and had nothing to wait for.
};

}  // namespace corral
