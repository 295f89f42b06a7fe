// The heap that keeps freed memory for reuse. It decides what a free waits for; pool/ decides what is kept.
#pragma once

#include "shim/heaps/heap.hpp"

namespace corral {

class PooledHeap final : public Heap {
 public:
  PooledHeap(const Parts& parts, std::unique_ptr<Backing> source)
      : Heap(parts, std::move(source)), fences_(parts.policy.defers_frees) {}

  Address reuse(Bytes size, pool::Caller caller) override;
  Bytes free_at_once(Address address, Thread& thread, CUevent& event) override;
  CUresult free(const pool::Freeing& block, Thread& thread, CUevent* event) override;
  CUresult free_async(const pool::Freeing& block, Thread& thread, CUstream stream) override;
  bool reuses() const override { return true; }
  Bytes reclaimable() override;
  void release_idle() override;
  void review() override;

 private:
  pool::Attempt grow(Bytes size, pool::Caller caller, bool may_keep) override;
  Address reuse_deferred(Bytes size, pool::Caller caller);
  CUresult wait(Thread& thread, CUevent* event);
  bool settle_deferred(Waiter::Fence how);
  Waiter::Fence fence_for_reuse() const;

  const bool fences_;
  std::atomic<bool> expects_idle_{false};  // The latest free was of a pooled block, and had nothing to wait for.
};

}  // namespace corral
