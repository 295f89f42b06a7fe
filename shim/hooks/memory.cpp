// The calls that the pool serves. The two hot ones are flattened, and what is rare below them is marked noinline.
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

bool is_ordinary(const void* result, Bytes size) {
  return result != nullptr && size > 0 && size <= pool::largest_request;
}

CUresult allocate(CallBase& call, ContextPool& pool, Use& use, ApiCall name, Bytes size, Address& result) {
  const pool::Grant grant = pool.allocate(size, call.thread, name, use.handle == use.context.handle);
  call.outcome = static_cast<CUresult>(grant.error);
  if (grant.error == 0 || grant.error == pool::out_of_memory) result = grant.error == 0 ? grant.address : 0;
  if (grant.error != 0) return call.outcome;
  call.thread.count(use, name, size);
  if (allocates_on_device(name)) call.note_allocated(size);
  return call.outcome;
}

/// The driver has served a call that no pool could, or in a context that was not known.
[[gnu::noinline]] void adopt(CallBase& call, Kind kind, ApiCall name, Address address, Bytes size) {
  Use* use = call.thread.binder.proven_use();
  if (use == nullptr) return;
  ContextPools& pools = ContextPools::of(use->context);
  ContextPool& pool = kind == Kind::device ? pools.device : kind == Kind::managed ? pools.managed : pools.pinned(0);
  if (size > 0) pool.adopt(address, size, call.thread, name);
  call.thread.count(*use, name, size);
  if (allocates_on_device(name)) call.note_allocated(size);
}

/// A pointer that is not a live block's. Inside a chunk it must not reach the driver, which would free the whole
/// chunk if it were the first; the driver is given one that is just as wrong.
[[gnu::noinline]] CUresult free_other(CallBase& call, ApiCall name, Address address, pool::Ownership ownership,
                                      const std::function<CUresult(Address)>& driver_free) {
  const std::optional<Allocation> ended =
      name != ApiCall::free_host ? call.process.ledger.take(Kind::stream_ordered, address) : std::nullopt;
  // Before the free, which may release memory.
  if (ended && ended->pool != nullptr) call.process.stream_pools.note_free(ended->pool, ended->event.size);
  std::optional<Waits::Wait> wait;
  if (ended && name == ApiCall::free) {
    wait.emplace(call.process.contexts.waits, report::Waiting::free, call.thread.tag(Purpose::other),
                 ended->device->ordinal, longest_idle_free(ended->event.size));
  }
  driver_free(ownership == pool::Ownership::foreign ? address : nowhere);
  wait.reset();
  const CUresult result = record_destruction(call, name, ended);
  const bool refused_for_capture = name == ApiCall::free_async && call.process.contexts.captures.any();
  if (result == CUDA_ERROR_INVALID_VALUE && !refused_for_capture)
    call.process.review.note_bad_free(call.thread, name, address);
  return result;
}

/// `free_block` is for a block of a pool of either kind, and `driver_free` for any other pointer.
[[gnu::noinline, gnu::flatten]] CUresult free(CallBase& call, ApiCall name, std::pair<Kind, Kind> either, Use* use,
                                              Address address, auto free_block, auto driver_free) {
  Heap* likely = use != nullptr && either.first == Kind::device ? &ContextPools::of(use->context).device : nullptr;
  const auto [heap, block] = call.process.addresses.begin_free(address, either, likely);
  if (block.ownership != pool::Ownership::block) return free_other(call, name, address, block.ownership, driver_free);
  ContextPool& pool = ContextPool::of(*heap);
  call.outcome = free_block(pool, block, use != nullptr && &use->context == &pool.context ? &use->event : nullptr);
  if (call.outcome == CUDA_SUCCESS)
    call.thread.count(use != nullptr ? *use : call.thread.binder.use_of(pool.context), name, block.requested);
  return call.outcome;
}

bool free_at_once(CallBase& call, ApiCall name, ContextPool& pool, Use& use, Address address) {
  const Bytes size = address != 0 ? pool.free_at_once(address, call.thread, use.event) : 0;
  if (size == 0) return false;
  call.outcome = CUDA_SUCCESS;
  call.thread.count(use, name, size);
  return true;
}

CUresult allocate_pinned(CallBase& call, ApiCall name, void** result, Bytes size, unsigned flags, auto driver_call) {
  Use* use = call.thread.binder.current_use();
  if (use != nullptr && is_ordinary(result, size) && flags <= ContextPools::pooled_flags) {
    auto address = reinterpret_cast<Address>(*result);
    allocate(call, ContextPools::of(use->context).pinned(flags), *use, name, size, address);
    *result = reinterpret_cast<void*>(address);
    return call.outcome;
  }
  if (driver_call() == CUDA_ERROR_OUT_OF_MEMORY) {
    call.process.allocator.release_idle(Kind::pinned);
    driver_call();
  }
  if (call.outcome == CUDA_SUCCESS && size > 0)
    adopt(call, Kind::pinned, name, reinterpret_cast<Address>(*result), size);
  return call.outcome;
}

}  // namespace

[[gnu::flatten]] CUresult mem_alloc(Call<CUdeviceptr*, size_t>& call, CUdeviceptr* result, size_t size) {
  if (!is_ordinary(result, size)) return call.real(result, size) == CUDA_SUCCESS ? CUDA_SUCCESS : call.failed(size);
  if (Use* use = call.thread.binder.current_use())
    return allocate(call, ContextPools::of(use->context).device, *use, ApiCall::malloc, size, *result);
  if (call.real(result, size) == CUDA_SUCCESS) adopt(call, Kind::device, ApiCall::malloc, *result, size);
  return call.outcome;
}

CUresult mem_alloc_pitch(Call<CUdeviceptr*, size_t*, size_t, size_t, unsigned>& call, CUdeviceptr* result,
                         size_t* pitch, size_t width, size_t height, unsigned element) {
  const bool ordinary = is_ordinary(result, width) && is_ordinary(pitch, height) &&
                        (element == 4 || element == 8 || element == 16) &&
                        round_up(width, pool::small_step) <= pool::largest_request / height;
  const bool through_pool = call.process.allocator.pooling || call.process.settings.limit || call.process.guard;
  Use* use = ordinary && through_pool ? call.thread.binder.current_use() : nullptr;
  if (use == nullptr) {
    if (call.real_with_room(result, pitch, width, height, element) == CUDA_SUCCESS && ordinary) {
      adopt(call, Kind::device, ApiCall::malloc_pitch, *result, *pitch * height);
    }
    return ordinary && call.outcome != CUDA_SUCCESS ? call.failed(width * height) : call.outcome;
  }
  const Bytes row = round_up(width, pool::small_step);
  if (allocate(call, ContextPools::of(use->context).device, *use, ApiCall::malloc_pitch, row * height, *result) ==
      CUDA_SUCCESS)
    *pitch = row;
  return call.outcome;
}

[[gnu::flatten]] CUresult mem_free(Call<CUdeviceptr>& call, CUdeviceptr address) {
  Use* use = call.thread.binder.latest_use();
  if (use != nullptr && free_at_once(call, ApiCall::free, ContextPools::of(use->context).device, *use, address))
    return CUDA_SUCCESS;
  return free(
      call, ApiCall::free, {Kind::device, Kind::managed}, use, address,
      [&](auto& pool, auto& block, CUevent* event) { return pool.free(block, call.thread, ApiCall::free, event); },
      [&](Address other) { return call.real(other); });
}

CUresult mem_free_async(Call<CUdeviceptr, CUstream>& call, CUdeviceptr address, CUstream stream) {
  return free(
      call, ApiCall::free_async, {Kind::device, Kind::device}, call.thread.binder.current_use(), address,
      [&](auto& pool, auto& block, auto) { return pool.free_async(block, call.thread, call.explicit_stream(stream)); },
      [&](Address other) { return call.real(other, stream); });
}

// A reused block's pages must first come back to a host that writes it. Below a page, that costs more than new ones.
CUresult mem_alloc_managed(Call<CUdeviceptr*, size_t, unsigned>& call, CUdeviceptr* result, size_t size,
                           unsigned flags) {
  const bool poolable = is_ordinary(result, size) && size >= pool::page && flags == CU_MEM_ATTACH_GLOBAL;
  if (Use* use = poolable ? call.thread.binder.current_use() : nullptr) {
    const auto attempt = [&] {
      return allocate(call, ContextPools::of(use->context).managed, *use, ApiCall::malloc_managed, size, *result);
    };
    return attempt() == CUDA_ERROR_OUT_OF_MEMORY ? call.retry_with_room(attempt) : call.outcome;
  }
  if (call.real_with_room(result, size, flags) == CUDA_SUCCESS)
    adopt(call, Kind::managed, ApiCall::malloc_managed, size > 0 ? *result : 0, size);
  return call.outcome;
}

CUresult mem_alloc_host(Call<void**, size_t>& call, void** result, size_t size) {
  return allocate_pinned(call, ApiCall::malloc_host, result, size, 0, [&] { return call.real(result, size); });
}

// The runtime's cudaMallocHost comes here too, with no flags.
CUresult mem_host_alloc(Call<void**, size_t, unsigned>& call, void** result, size_t size, unsigned flags) {
  return allocate_pinned(call, flags == 0 ? ApiCall::malloc_host : ApiCall::host_alloc, result, size, flags,
                         [&] { return call.real(result, size, flags); });
}

[[gnu::flatten]] CUresult mem_free_host(Call<void*>& call, void* pointer) {
  const auto address = reinterpret_cast<Address>(pointer);
  Use* use = call.thread.binder.current_use();
  if (use != nullptr && free_at_once(call, ApiCall::free_host, ContextPools::of(use->context).pinned(0), *use, address))
    return CUDA_SUCCESS;
  return free(
      call, ApiCall::free_host, {Kind::pinned, Kind::pinned}, use, address,
      [&](auto& pool, auto& block, CUevent* event) { return pool.free(block, call.thread, ApiCall::free_host, event); },
      [&](Address other) { return call.real(reinterpret_cast<void*>(other)); });
}

}  // namespace corral::hooks
