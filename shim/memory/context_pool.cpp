// The program's calls on a ContextPool. How it gets and returns chunks is in context_pool_chunks.cpp.
#include "shim/memory/context_pool.hpp"

#include <cstring>

#include "host/identity.hpp"
#include "shim/memory/context.hpp"
#include "shim/process.hpp"
#include "shim/startup.hpp"

namespace corral {
namespace {

pool::Caller caller_of(const Thread& thread, report::StackId stack = 0) {
  return {{static_cast<std::uint32_t>(thread.tid), stack}, now()};
}

/// A block on its way through a stream.
struct StreamFree {
  pool::Pool& blocks;
  pool::Freeing freeing;
  std::atomic<bool> other_half_done{false};

  /// Called once by the freeing thread and once by the stream, in either order.
  static void arrive(void* pointer) {
    auto* free = static_cast<StreamFree*>(pointer);
    if (!free->other_half_done.exchange(true)) return;
    free->blocks.end_hold(free->freeing, now());
    delete free;
  }
};

}  // namespace

ContextPool::ContextPool(Process& process, Context& owner, std::optional<unsigned> pinned_flags)
    : context(owner),
      number(owner.id * 5 + (pinned_flags ? *pinned_flags + 1 : 0)),
      blocks(process.settings.policy_for(pinned_flags.has_value()),
             pinned_flags ? owner.device.pinned_account : owner.device.account, *this),
      process_(process),
      pinned_flags_(pinned_flags),
      observed_(process.trace.wanted() || process.settings.stacks == settings::StackMode::all) {}

pool::Grant ContextPool::allocate(Bytes size, Thread& thread, ApiCall call, bool may_pool) {
  // Whether a malloc is allowed during a capture, or after a fault, is for the driver to say.
  const bool pooled =
      may_pool && process_.pooling && context.device.frees_by_stream && !context.failed() && !process_.captures.any();
  const pool::Caller caller = caller_of(thread, thread.sampler.due() ? process_.stacks.here() : 0);
  const Address address = pooled ? blocks.reuse(size, caller) : 0;
  if (address == 0) return allocate_slowly(size, caller, thread, call, pooled);
  return hand_over(address, size, caller.tag, call);
}

pool::Grant ContextPool::hand_over(Address address, Bytes size, pool::Tag tag, ApiCall call) {
  if (process_.settings.fill != settings::Fill::off) fill(address, size);
  if (observed_) note_allocation(address, size, tag, call);
  return {address};
}

[[gnu::noinline]] pool::Grant ContextPool::allocate_slowly(Bytes size, pool::Caller caller, Thread& thread,
                                                           ApiCall call, bool pooled) {
  if (const Address address = pooled ? reuse_fenced(size, caller) : 0)
    return hand_over(address, size, caller.tag, call);
  if (caller.tag.stack == 0 && (pooled || size > pool::largest_small)) caller.tag.stack = process_.stacks.here();

  const bool dumps = pooled && process_.settings.dump.grow;
  if (dumps) process_.reporter.dump_growth(*this, size, false);
  const pool::Grant grant = pooled ? blocks.grow(size, caller) : blocks.forward(size, caller);
  guarded([&] {
    if (dumps && grant.error == 0) process_.reporter.dump_growth(*this, size, true);
    if (grant.error == pool::out_of_memory && !pinned())
      process_.reporter.note_out_of_memory(context.device, size, thread);
  });
  return grant.error != 0 ? grant : hand_over(grant.address, size, caller.tag, call);
}

Address ContextPool::reuse_fenced(Bytes size, pool::Caller caller) {
  if (process_.settings.free != settings::FreeMode::fence || blocks.would_rather_grow(size)) return 0;
  settle_deferred(fence_for_reuse());
  return blocks.reuse(size, caller);  // Even if there was nothing to settle: another thread may just have done it.
}

[[gnu::noinline]] void ContextPool::adopt(Address address, Bytes size, Thread& thread, ApiCall call) {
  const pool::Caller caller = caller_of(thread);
  blocks.adopt(address, size, caller);
  note_allocation(address, size, caller.tag, call);
}

// On a stream of its own, so as to wait for none of the program's work.
[[gnu::noinline]] void ContextPool::fill(Address address, Bytes size) {
  const unsigned char value = process_.settings.fill == settings::Fill::zero ? 0 : 0xFF;
  if (pinned()) {
    std::memset(reinterpret_cast<void*>(address), value, size);
    return;
  }
  const Driver& driver = process_.driver;
  const RelaxedCapture relaxed(driver);
  CUstream stream = nullptr;
  if (driver.stream_create(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) return;
  driver.memset_async(address, value, size, stream);
  driver.stream_synchronize(stream);
  driver.stream_destroy(stream);
}

[[gnu::noinline]] CUresult ContextPool::free_directly(const pool::Freeing& freeing, Thread& thread, ApiCall call,
                                                      auto driver_free) {
  // The trace must have the free before the driver can give the address to another thread. Only a capture makes it
  // likely to fail.
  const bool notes_first = !process_.captures.any() && !context.failed();
  if (notes_first) note_free(freeing, thread.tid, call);
  const CUresult result = driver_free();
  if (result != CUDA_SUCCESS) {
    blocks.cancel_free(freeing);
    if (notes_first) note_allocation(freeing.address, freeing.requested, freeing.tag, ApiCall::malloc);
    return result;
  }
  if (!notes_first) note_free(freeing, thread.tid, call);
  blocks.finish_free(freeing, caller_of(thread));
  return result;
}

CUresult ContextPool::free(const pool::Freeing& freeing, Thread& thread, CUevent* event) {
  const ApiCall call = pinned() ? ApiCall::free_host : ApiCall::free;
  if (freeing.direct) [[unlikely]] {
    return free_directly(freeing, thread, call, [&] {
      return pinned() ? process_.driver.host_free(reinterpret_cast<void*>(freeing.address))
                      : process_.driver.mem_free(freeing.address);
    });
  }

  bool surplus = false;
  if (fences(freeing) && context.waiter.set_fence()) {
    if (observed_) note_free(freeing, thread.tid, call);
    // One look at the fence clears many frees; but pending blocks cannot merge, so not too many bytes of them.
    constexpr Bytes most_deferred = 64 * MiB;
    if (blocks.defer_free(freeing, caller_of(thread)) < most_deferred) return CUDA_SUCCESS;
    surplus = settle_deferred(fence_for_reuse());
  } else if (const CUresult result = wait_for_users(event); result != CUDA_SUCCESS) {
    blocks.cancel_free(freeing);
    return result;
  } else {
    if (observed_) note_free(freeing, thread.tid, call);
    surplus = blocks.finish_free(freeing, caller_of(thread));
  }
  if (surplus) blocks.trim(now());
  return CUDA_SUCCESS;
}

CUresult ContextPool::free_async(const pool::Freeing& freeing, Thread& thread, CUstream stream) {
  const Driver& driver = process_.driver;
  if (freeing.direct) {
    return free_directly(freeing, thread, ApiCall::free_async,
                         [&] { return driver.mem_free_async(freeing.address, stream); });
  }
  auto* free = new (std::nothrow) StreamFree{blocks, freeing};
  CUresult result = free == nullptr           ? CUDA_ERROR_OUT_OF_MEMORY
                    : process_.captures.any() ? context.waiter.try_free_async(stream)
                                              : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) result = driver.launch_host_function(stream, StreamFree::arrive, free);
  if (result != CUDA_SUCCESS) {
    delete free;
    blocks.cancel_free(freeing);
    return result;
  }
  note_free(freeing, thread.tid, ApiCall::free_async);
  blocks.hold(freeing, caller_of(thread));
  StreamFree::arrive(free);
  return result;
}

CUresult ContextPool::wait_for_users(CUevent* event) {
  const CUresult result = event != nullptr ? context.waiter.wait(*event) : context.waiter.wait();
  if (result != CUDA_SUCCESS || !(pinned() || context.has_peers())) return result;
  wait_for_other_contexts();
  return result;
}

[[gnu::noinline]] void ContextPool::wait_for_other_contexts() {
  for (Context& other : process_.contexts.live()) {
    if (is_used_by(other)) other.while_alive([&] { other.waiter.wait(); });
  }
}

// The driver's free of plain pinned memory does not wait for a bystander on the same GPU. Where it has not been
// measured, it is taken to wait: for other GPUs, for the caller's context, and for every context if the memory is
// portable.
bool ContextPool::is_used_by(const Context& other) const {
  if (&other == &context) return false;
  if (!pinned_flags_) return context.has_peer(other);
  if (&other.device != &context.device || (*pinned_flags_ & CU_MEMHOSTALLOC_PORTABLE) != 0) return true;
  CUcontext current = nullptr;
  process_.driver.get_current(&current);
  return other.handle == current;
}

bool ContextPool::fences(const pool::Freeing& freeing) const {
  return process_.settings.free == settings::FreeMode::fence && !pinned() && !freeing.exported &&
         !context.has_peers() && !context.failed();
}

// A wait on the GPU orders only this context's work, and any other context could copy from the block.
Waiter::Fence ContextPool::fence_for_reuse() const {
  return process_.contexts.live_count() > 1 ? Waiter::Fence::on_host : Waiter::Fence::on_gpu;
}

/// Returns whether `trim` now has work.
bool ContextPool::settle_deferred(Waiter::Fence how) {
  // The mark comes first: a block that is deferred after it may have a later fence than the one passed here.
  const pool::DeferredList::Mark mark = blocks.mark_deferred();
  return mark != pool::DeferredList::Mark::nothing && context.waiter.pass_fence(how) && blocks.settle(mark, now());
}

void ContextPool::drop() {
  if (observed_) {
    blocks.walk([&](const pool::ChunkView& chunk) {
      for (const pool::BlockView& block : chunk.blocks) {
        if (block.state != pool::BlockState::live) continue;
        note_free({.tag = block.tag, .address = block.address, .requested = block.requested}, host::thread_id(),
                  ApiCall::context_destroy);
      }
    });
  }
  blocks.drop(now());
}

[[gnu::noinline]] void ContextPool::note_allocation(Address address, Bytes size, pool::Tag tag, ApiCall call) {
  guarded([&] {
    if (process_.settings.stacks == settings::StackMode::all && !pinned()) context.device.peak_holders.add(tag, size);
    process_.trace.note(static_cast<int>(tag.thread), context.device.ordinal, call, address, size);
  });
}

[[gnu::noinline]] void ContextPool::note_free(const pool::Freeing& freeing, int tid, ApiCall call) {
  guarded([&] {
    if (process_.settings.stacks == settings::StackMode::all && !pinned()) {
      context.device.peak_holders.remove(freeing.tag, freeing.requested);
    }
    process_.trace.note(tid, context.device.ordinal, call, freeing.address, freeing.requested);
  });
}

}  // namespace corral
