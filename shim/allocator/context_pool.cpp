#include "shim/allocator/context_pool.hpp"

#include "base/wait_until.hpp"
#include "host/identity.hpp"
#include "host/startup.hpp"

namespace corral {
namespace {

pool::Caller caller_of(const Thread& thread) { return {{static_cast<std::uint32_t>(thread.tid)}, now()}; }

/// A block on its way through a stream.
struct StreamFree {
  pool::Pool& blocks;
  pool::Freeing freeing;
  std::atomic<bool> other_half_done{false};

  /// Called once by the freeing thread and once by the stream, in either order.
  static void arrive(void* pointer) {
    auto* free = static_cast<StreamFree*>(pointer);
    if (!free->other_half_done.exchange(true)) return;
    free->blocks.finish_async_free(free->freeing, now());
    delete free;
  }
};

std::unique_ptr<Backing> device_backing(const Allocator& allocator, Context& context) {
  if (allocator.guard != nullptr) return std::make_unique<GuardedBacking>(*allocator.guard, context);
  return std::make_unique<DeviceBacking>(allocator.contexts.driver, context);
}

}  // namespace

ContextPools::ContextPools(const Allocator& allocator, Context& context)
    : device(allocator, context, Kind::device, 0, allocator.settings.device_policy(), allocator.pools_by_default(),
             device_backing(allocator, context)),
      managed(allocator, context, Kind::managed, 1, allocator.settings.managed_policy(),
              allocator.pools_by_default() && context.device.pages_on_demand,
              std::make_unique<ManagedBacking>(allocator.contexts.driver, context)),
      allocator_(allocator) {
  const settings::Settings& settings = allocator.settings;
  const bool pools_pinned = settings.pool_host == settings::HostPool::on
                                ? allocator.pooling
                                : settings.pool_host == settings::HostPool::automatic && allocator.pools_by_default();
  for (unsigned flags = 0; flags <= pooled_flags; ++flags) {
    pinned_.emplace_back(allocator, context, Kind::pinned, flags + 2, settings.pinned_policy(), pools_pinned,
                         std::make_unique<PinnedBacking>(allocator.contexts, context, flags));
  }
}

void ContextPools::begin_life() {
  for_each([](ContextPool& pool) { pool.open(); });
  // A fill is made on a stream of corral's.
  const settings::Settings& settings = allocator_.settings;
  if (allocator_.pools_by_default() && settings.free == settings::FreeMode::fence &&
      settings.fill == settings::Fill::off)
    allocator_.contexts.assume_single_stream(device.context);
}

ContextPool::ContextPool(const Allocator& allocator, Context& owner, Kind of, unsigned index,
                         const pool::Policy& policy, bool pools, std::unique_ptr<Backing> source)
    : Heap(of, owner.device, owner.id * heaps_per_context + index, policy, *source),
      context(owner),
      backing(std::move(source)),
      guard(dynamic_cast<GuardedBacking*>(backing.get())),
      allocator_(allocator),
      captures_(allocator.contexts.captures),
      purpose_(row_of(of).purpose),
      pools_(pools && device.frees_by_stream),
      fences_(policy.defers_frees),
      publishes_(allocator.ledger.wants_events),
      fills_(allocator.settings.fill != settings::Fill::off && (of == Kind::device || pools_)),
      fills_or_publishes_(publishes_ || fills_),
      frees_at_once_(pools_ && !publishes_ && of != Kind::managed) {
  backing->on_release = [this](Bytes size) { allocator_.listener.pool_released(*this, size); };
}

pool::Grant ContextPool::allocate(Bytes size, Thread& thread, ApiCall call, bool may_pool) {
  // Whether a malloc is allowed during a capture, or after a fault, is for the driver to say.
  const bool pooled = may_pool && pools_ && !context.failed() && !captures_.any();
  const pool::Caller caller{thread.tag(purpose_), now()};
  const Address address = pooled ? blocks.reuse(size, caller) : 0;
  return address != 0 ? hand_over(address, size, caller.tag, call)
                      : allocate_slowly(size, thread, caller, call, pooled);
}

[[gnu::noinline]] pool::Grant ContextPool::allocate_slowly(Bytes size, Thread& thread, pool::Caller caller,
                                                           ApiCall call, bool pooled) {
  if (pooled && fences_ && !blocks.would_rather_grow(size)) {
    settle_deferred(fence_for_reuse());
    // Even if there was nothing to settle: another thread may just have done it.
    if (const Address address = blocks.reuse(size, caller)) return hand_over(address, size, caller.tag, call);
  }

  if (kind != Kind::device) allocator_.make_room_on_host(size);
  Allocator::Listener& listener = allocator_.listener;
  if (pooled) listener.pool_grows(*this, size, false);
  std::optional<Meter::Change> change(device.meter);
  const pool::Attempt attempt = pooled ? blocks.grow(size, caller) : blocks.forward(size, caller);
  pool::Grant grant = attempt;
  if (grant.error == pool::out_of_memory) {
    allocator_.release_idle(kind, kind == Kind::device ? &device : nullptr);
    grant = blocks.retry(size, caller, attempt);
  }
  change.reset();
  if (kind == Kind::managed && blocks.may_have_blocks()) allocator_.contexts.use_gate();
  guarded([&] {
    if (pooled && grant.error == 0) listener.pool_grows(*this, size, true);
    if (kind != Kind::device) return;
    if (grant.error == 0) device.meter.note_growth(kind, size);
    if (grant.error == pool::out_of_memory) listener.ran_out_of_memory(thread, device, name_of(call), size);
  });
  return grant.error != 0 ? grant : hand_over(grant.address, size, caller.tag, call, true);
}

pool::Grant ContextPool::hand_over(Address address, Bytes size, pool::Tag tag, ApiCall call, bool is_new) {
  if (fills_or_publishes_) fill_and_publish({{}, address, size, tag}, call, is_new);
  return {address};
}

// A new managed block may be sparse, or larger than the device.
[[gnu::noinline]] void ContextPool::fill_and_publish(const pool::Event& event, ApiCall call, bool is_new) {
  if (fills_ && !(is_new && kind == Kind::managed))
    backing->fill(event.address, event.size, allocator_.settings.fill == settings::Fill::zero ? 0 : 0xFF);
  allocator_.ledger.publish(device, call, event);
}

[[gnu::noinline]] void ContextPool::adopt(Address address, Bytes size, Thread& thread, ApiCall call) {
  const pool::Caller caller{thread.tag(purpose_), now()};
  blocks.adopt(address, size, caller);
  if (kind == Kind::device) device.meter.note_growth(kind, size);
  allocator_.ledger.publish(device, call, {caller.now, address, size, caller.tag});
}

void ContextPool::publish_free(const pool::Freeing& freeing, int tid, ApiCall call) {
  if (!publishes_) return;
  allocator_.ledger.publish(
      device, call,
      {{}, freeing.address, freeing.requested, {static_cast<std::uint32_t>(tid), freeing.tag.stack}, true});
}

[[gnu::noinline]] CUresult ContextPool::free_directly(const pool::Freeing& freeing, Thread& thread, ApiCall call,
                                                      auto driver_free) {
  // The trace must have the free before the driver can give the address to another thread. Only a capture makes it
  // likely to fail.
  const bool publishes_first = !captures_.any() && !context.failed();
  if (publishes_first) publish_free(freeing, thread.tid, call);
  const Meter::Change change(device.meter);
  const CUresult result = driver_free();
  if (result != CUDA_SUCCESS) {
    blocks.cancel_free(freeing);
    if (publishes_first)
      allocator_.ledger.publish(device, ApiCall::malloc, {{}, freeing.address, freeing.requested, freeing.tag});
    return result;
  }
  if (!publishes_first) publish_free(freeing, thread.tid, call);
  blocks.finish_free(freeing, caller_of(thread));
  return result;
}

/// With a `stream`, as cudaFreeAsync.
[[gnu::noinline]] CUresult ContextPool::free_guarded(const pool::Freeing& freeing, Thread& thread, ApiCall call,
                                                     std::optional<CUstream> stream) {
  if (guard->is_kept_for_graph(freeing.address)) {
    blocks.cancel_free(freeing);
    return CUDA_SUCCESS;
  }
  const auto free = [&] {
    const bool is_tensor = guard->is_tensor(freeing.tag);
    const bool waits = !stream && !is_tensor && (!fences_ || freeing.exported || captures_.any() || context.failed());
    const CUresult result = waits                                             ? wait_for_users(thread, nullptr)
                            : stream && (captures_.any() || context.failed()) ? context.waiter.try_free_async(*stream)
                                                                              : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS) guard->retire(freeing.address, thread.tag(Purpose::other), waits);
    return result;
  };
  const CUresult result = free_directly(freeing, thread, call, free);
  allocator_.guard->tell();
  return result;
}

Bytes ContextPool::free_at_once(Address address, Thread& thread, CUevent& event) {
  if (!frees_at_once_ || has_other_users() || context.failed()) return 0;
  Waiter& waiter = context.waiter;
  if (fences_ ? !waiter.has_single_stream() : !expects_idle_.load(std::memory_order_relaxed) || !waiter.is_idle(event))
    return 0;
  const pool::Pool::Freed freed =
      blocks.free_at_once(address, caller_of(thread), [&] { return !fences_ || waiter.owe_fence(); });
  if (freed.surplus) blocks.trim(now());
  return freed.requested;
}

CUresult ContextPool::free(const pool::Freeing& freeing, Thread& thread, ApiCall call, CUevent* event) {
  if (freeing.direct) {
    expects_idle_.store(false, std::memory_order_relaxed);
    if (guard != nullptr && guard->has(freeing.address)) return free_guarded(freeing, thread, call, {});
    return free_directly(freeing, thread, call, [&] {
      // Unpinning is slow in itself.
      const Waits::Wait wait(allocator_.contexts.waits, free_call(), thread.tag(Purpose::other), device.ordinal,
                             longest_idle_free(freeing.requested * (kind == Kind::pinned ? 128 : 1)));
      return backing->free(freeing.address);
    });
  }

  // One look at the fence clears many frees; but pending blocks cannot merge, so not too many bytes of them.
  constexpr Bytes most_deferred = 64 * MiB;
  const bool may_fence = fences_ && !freeing.exported && !context.has_peers() && !context.failed();
  const bool is_ordered = may_fence && context.waiter.owe_fence();
  const bool fenced = may_fence && !is_ordered && context.waiter.set_fence();
  if (const CUresult result = is_ordered || fenced ? CUDA_SUCCESS : wait_for_users(thread, event);
      result != CUDA_SUCCESS) {
    blocks.cancel_free(freeing);
    return result;
  }
  publish_free(freeing, thread.tid, call);
  if (!backing->renew(freeing.address, freeing.requested)) blocks.withhold(freeing);
  const bool is_clear = !fenced || (freeing.requested >= most_deferred && context.waiter.pass_fence(fence_for_reuse()));
  const pool::Caller caller = caller_of(thread);
  const bool surplus = is_clear
                           ? blocks.finish_free(freeing, caller)
                           : blocks.defer_free(freeing, caller) >= most_deferred && settle_deferred(fence_for_reuse());
  if (surplus) blocks.trim(now());
  return CUDA_SUCCESS;
}

CUresult ContextPool::free_async(const pool::Freeing& freeing, Thread& thread, CUstream stream) {
  const Driver& driver = allocator_.contexts.driver;
  if (freeing.direct) {
    if (guard != nullptr && guard->has(freeing.address))
      return free_guarded(freeing, thread, ApiCall::free_async, stream);
    return free_directly(freeing, thread, ApiCall::free_async,
                         [&] { return driver.mem_free_async(freeing.address, stream); });
  }
  auto* free = new (std::nothrow) StreamFree{blocks, freeing};
  CUresult result = free == nullptr   ? CUDA_ERROR_OUT_OF_MEMORY
                    : captures_.any() ? context.waiter.try_free_async(stream)
                                      : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) result = driver.launch_host_function(stream, StreamFree::arrive, free);
  if (result != CUDA_SUCCESS) {
    delete free;
    blocks.cancel_free(freeing);
    return result;
  }
  publish_free(freeing, thread.tid, ApiCall::free_async);
  blocks.begin_async_free(freeing, caller_of(thread));
  StreamFree::arrive(free);
  return result;
}

bool ContextPool::has_other_users() const {
  return context.has_peers() || (kind != Kind::device && allocator_.contexts.live().size() > 1);
}

CUresult ContextPool::wait_for_users(Thread& thread, CUevent* event) {
  const CUresult begun = event != nullptr ? context.waiter.begin_wait(*event) : CUDA_ERROR_UNKNOWN;
  expects_idle_.store(begun == CUDA_SUCCESS, std::memory_order_relaxed);
  return begun == CUDA_SUCCESS && !has_other_users() ? begun : wait_long(thread, begun, event);
}

[[gnu::noinline]] CUresult ContextPool::wait_long(Thread& thread, CUresult begun, CUevent* event) {
  std::optional<Waits::Wait> wait;
  guarded([&] { wait.emplace(allocator_.contexts.waits, free_call(), thread.tag(Purpose::other), device.ordinal); });
  const CUresult result = event != nullptr ? context.waiter.finish_wait(begun, *event) : context.waiter.wait();
  if (result == CUDA_SUCCESS && has_other_users()) wait_for_other_contexts();
  return result;
}

[[gnu::noinline]] void ContextPool::wait_for_other_contexts() {
  for (Context& other : allocator_.contexts.live()) {
    if (&other != &context && backing->is_used_by(other)) other.while_alive([&] { other.waiter.wait(); });
  }
}

// A wait on the GPU orders only this context's work, and any other context could copy from the block.
Waiter::Fence ContextPool::fence_for_reuse() const {
  return allocator_.contexts.live().size() > 1 ? Waiter::Fence::on_host : Waiter::Fence::on_gpu;
}

/// Returns whether `trim` now has work.
bool ContextPool::settle_deferred(Waiter::Fence how) {
  // The mark comes first: a block that is deferred after it may have a later fence than the one passed here.
  const pool::DeferredList::Mark mark = blocks.mark_deferred();
  return mark != pool::DeferredList::Mark::nothing && context.waiter.pass_fence(how) && blocks.settle(mark, now());
}

void ContextPool::release_idle() {
  // The driver's frees would have waited for these blocks.
  context.while_alive([&] {
    settle_deferred(Waiter::Fence::on_host);
    if (fences_) context.waiter.pass_fence(Waiter::Fence::on_host);
  });
  blocks.release_idle(now());
  if (guard != nullptr) guard->release_spares();
  // For chunks that other threads are releasing.
  wait_until([&] { return !device.account(kind).is_releasing(); }, std::chrono::seconds(2));
}

Bytes ContextPool::reclaimable() {
  context.unless_ending([&] { settle_deferred(Waiter::Fence::if_finished); });
  return blocks.slack().idle + (guard != nullptr ? guard->reclaimable() : 0);
}

void ContextPool::review() {
  if (!blocks.may_have_blocks() || guard != nullptr) return;
  context.unless_ending([&] {
    const CurrentContext current(allocator_.contexts.driver, context.handle);
    settle_deferred(Waiter::Fence::if_finished);
    const bool moves_on = fences_ && context.waiter.renew_milestone();
    if (!blocks.review(now())) return;
    if (kind == Kind::managed) return allocator_.contexts.while_at_rest({}, [&] { blocks.trim(now()); });
    // A release may wait for the latest fence, and no one counts its chunks as free meanwhile. In a busy job that fence
    // is never finished, so it is enough that the GPU moves on. During a capture, neither can be asked.
    if (!fences_ || moves_on || captures_.any() || context.waiter.pass_fence(Waiter::Fence::if_finished))
      blocks.trim(now());
  });
}

void ContextPool::drop() {
  if (publishes_) {
    blocks.walk([&](const pool::ChunkView& chunk) {
      for (const pool::BlockView& block : chunk.blocks) {
        if (block.state != pool::BlockState::live) continue;
        publish_free({.tag = block.tag, .address = block.address, .requested = block.requested}, host::thread_id(),
                     ApiCall::context_destroy);
      }
    });
  }
  blocks.drop(now());
  backing->forget_context();
  allocator_.addresses.remove(*this);
}

void ContextPool::open() {
  blocks.reopen();
  allocator_.addresses.add(*this);
  if (allocator_.has_exported && kind == Kind::device) blocks.stop_sharing();
}

}  // namespace corral
