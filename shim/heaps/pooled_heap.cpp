#include "shim/heaps/pooled_heap.hpp"

namespace corral {
namespace {

/// A block on its way through a stream.
struct StreamFree {
  pool::Pool& blocks;
  pool::Freeing block;
  std::atomic<bool> other_half_done{false};

  /// Called once by the freeing thread and once by the stream, in either order.
  static void arrive(void* pointer) {
    auto* free = static_cast<StreamFree*>(pointer);
    if (!free->other_half_done.exchange(true)) return;
    free->blocks.finish_async_free(free->block, now());
    delete free;
  }
};

}  // namespace

// This and `free_at_once` are the usual pair. They are flattened, and what is rare below them is marked noinline.
[[gnu::flatten]] Address PooledHeap::reuse(Bytes size, pool::Caller caller) {
  if (defers_to_driver()) return 0;
  const Address address = blocks.reuse(size, caller);
  return address == 0 && fences_ ? reuse_deferred(size, caller) : address;
}

// It looks again even if there was nothing to settle: another thread may just have done that.
[[gnu::noinline, gnu::flatten]] Address PooledHeap::reuse_deferred(Bytes size, pool::Caller caller) {
  settle_deferred(fence_for_reuse());
  return blocks.reuse(size, caller);
}

pool::Attempt PooledHeap::grow(Bytes size, pool::Caller caller, bool may_keep) {
  if (!may_keep || defers_to_driver()) return Heap::grow(size, caller, may_keep);
  listener_.heap_grows(*this, size, false);
  const pool::Attempt attempt = blocks.grow(size, caller);
  if (kind == Kind::managed && blocks.may_have_blocks()) contexts_.use_gate();
  return attempt;
}

[[gnu::flatten]] Bytes PooledHeap::free_at_once(Address address, Thread& thread, CUevent& event) {
  if (has_other_users() || context.failed()) return 0;
  Waiter& waiter = context.waiter;
  if (!fences_ && !(expects_idle_.load(std::memory_order_relaxed) && waiter.is_idle(event))) return 0;
  const pool::Pool::Freed freed = blocks.free_at_once(
      address, caller_of(thread), [&] { return fences_ ? waiter.owe_fence() : pool::Clearance::at_once; });
  if (freed.surplus || settle_if_many(freed.deferred)) blocks.trim(now());
  return freed.requested;
}

CUresult PooledHeap::free(const pool::Freeing& block, Thread& thread, CUevent* event) {
  if (block.direct) {
    expects_idle_.store(false, std::memory_order_relaxed);
    return Heap::free(block, thread, event);
  }

  using pool::Clearance;
  const bool may_fence = fences_ && !block.exported && !context.has_peers() && !context.failed();
  Clearance clearance = may_fence ? context.waiter.owe_fence() : Clearance::none;
  if (may_fence && clearance == Clearance::none && context.waiter.set_fence()) clearance = Clearance::deferred;
  if (const CUresult result = clearance != Clearance::none ? CUDA_SUCCESS : wait(thread, event);
      result != CUDA_SUCCESS) {
    blocks.cancel_free(block);
    return result;
  }
  if (!backing->renew(block.address, block.requested)) blocks.withhold(block);
  const pool::Caller caller = caller_of(thread);
  const bool surplus = clearance == Clearance::deferred ? settle_if_many(blocks.defer_free(block, caller))
                                                        : blocks.finish_free(block, caller);
  if (surplus) blocks.trim(now());
  return CUDA_SUCCESS;
}

CUresult PooledHeap::free_async(const pool::Freeing& block, Thread& thread, CUstream stream) {
  if (block.direct) return Heap::free_async(block, thread, stream);
  auto* free = new (std::nothrow) StreamFree{blocks, block};
  CUresult result = free == nullptr            ? CUDA_ERROR_OUT_OF_MEMORY
                    : contexts_.captures.any() ? context.waiter.try_free_async(stream)
                                               : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) result = contexts_.driver.launch_host_function(stream, StreamFree::arrive, free);
  if (result != CUDA_SUCCESS) {
    delete free;
    blocks.cancel_free(block);
    return result;
  }
  blocks.begin_async_free(block, caller_of(thread));
  StreamFree::arrive(free);
  return result;
}

CUresult PooledHeap::wait(Thread& thread, CUevent* event) {
  const CUresult begun = event != nullptr ? context.waiter.begin_wait(*event) : CUDA_ERROR_UNKNOWN;
  expects_idle_.store(begun == CUDA_SUCCESS, std::memory_order_relaxed);
  return begun == CUDA_SUCCESS && !has_other_users() ? begun : wait_for_users(thread, begun, event);
}

// A wait on the GPU orders only this context's work, and any other context could copy from the block.
Waiter::Fence PooledHeap::fence_for_reuse() const {
  return contexts_.live().size() > 1 ? Waiter::Fence::on_host : Waiter::Fence::on_gpu;
}

/// Returns whether `trim` now has work.
[[gnu::noinline]] bool PooledHeap::settle_deferred(Waiter::Fence how) {
  // The mark comes first: a block that is deferred after it may have a later fence than the one passed here.
  const pool::DeferredList::Mark mark = blocks.mark_deferred();
  return mark != pool::DeferredList::Mark::nothing && context.waiter.pass_fence(how) && blocks.settle(mark, now());
}

// One look at the fence clears many frees; but pending blocks cannot merge, so not too many bytes of them.
bool PooledHeap::settle_if_many(Bytes deferred) { return deferred >= 64 * MiB && settle_deferred(fence_for_reuse()); }

void PooledHeap::release_idle() {
  // The driver's frees would have waited for these blocks.
  context.while_alive([&] {
    settle_deferred(Waiter::Fence::on_host);
    if (fences_) context.waiter.pass_fence(Waiter::Fence::on_host);
  });
  blocks.release_idle(now());
  await_releases();
}

Bytes PooledHeap::reclaimable() {
  context.unless_ending([&] { settle_deferred(Waiter::Fence::if_finished); });
  return blocks.slack().idle;
}

void PooledHeap::review() {
  if (!blocks.may_have_blocks()) return;
  context.unless_ending([&] {
    const CurrentContext current(contexts_.driver, context.handle);
    settle_deferred(Waiter::Fence::if_finished);
    const bool moves_on = fences_ && context.waiter.renew_milestone();
    if (!blocks.review(now())) return;
    if (kind == Kind::managed) return contexts_.while_at_rest({}, [&] { blocks.trim(now()); });
    // A release may wait for the latest fence, and no one counts its chunks as free meanwhile. In a busy job that fence
    // is never finished, so it is enough that the GPU moves on. During a capture, neither can be asked.
    if (!fences_ || moves_on || contexts_.captures.any() || context.waiter.pass_fence(Waiter::Fence::if_finished))
      blocks.trim(now());
  });
}

}  // namespace corral
