// The calls that heaps serve. The two hot ones are flattened, and what is rare below them is marked noinline.
#include "shim/heaps/filling.hpp"
#include "shim/heaps/tracing.hpp"
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

bool is_ordinary(const void* result, Bytes size) {
  return result != nullptr && size > 0 && size <= pool::largest_request;
}

ContextHeaps& heaps_of(const Use& use) { return ContextHeaps::of(use.context); }

/// 0 if it fails.
[[gnu::noinline]] Address acquire(CallBase& call, Heap& heap, Bytes size, pool::Caller caller, bool may_keep) {
  if (heap.kind != Kind::device) call.process.allocator.make_room_on_host(size);
  const Owner owner = call.process.records.stacks.owner_of(caller.tag.stack);
  const bool grows_pool =
      heap.kind == Kind::device && owner.is_cache && heap.device.attribution.hears_from(owner.library);
  // A pool that grows twice without handing out a block has been turned off.
  if (grows_pool && call.thread.awaits_block && note_pool_is_on(owner.library, false))
    caller.tag = call.thread.tag(Purpose::device_memory);
  if (heap.kind == Kind::device) caller.tag = tag_for_growth(call, heap.device, caller.tag, size);
  const std::optional<Need> before = call.need;
  const pool::Attempt attempt = before ? heap.acquire(size, caller, may_keep, &before->attempt, before->on_device)
                                       : heap.acquire(size, caller, may_keep, nullptr);
  call.outcome = static_cast<CUresult>(attempt.error);
  const bool can_place = attempt.error != 0 && heap.can_place() && !is_communicating(call);
  call.need = {heap.kind, size, &heap.device, heap.kind == Kind::device, &heap, attempt, can_place};
  if (before && before->on_device) call.process.spill.note_spill(heap.device, call.asker());
  if (grows_pool) call.thread.awaits_block = attempt.error == 0;
  return attempt.error == 0 ? attempt.address : 0;
}

void record(CallBase& call, Use& use, ApiCall name, Extent block) {
  call.process.trace.note(use.context.device, name, call.thread.tid, block);
  call.thread.count(use, name, block.size);
  if (allocates_on_device(name)) call.note_allocated(block.size);
}

/// `flags` are for pinned memory.
CUresult allocate(CallBase& call, Kind kind, Use& use, ApiCall name, Bytes size, Address& result, unsigned flags = 0) {
  const pool::Caller caller{call.thread.tag(row_of(kind).purpose), now()};
  Heap& heap = heaps_of(use).of_kind(kind, flags);
  // Not in a green context, nor where the pool's chunks may move.
  const bool may_keep = use.handle == use.context.handle && !(call.process.spill.is_on && is_communicating(call));
  const Address reused = may_keep ? heap.reuse(size, caller) : 0;
  const Address address = reused != 0 ? reused : acquire(call, heap, size, caller, may_keep);
  if (address != 0 || call.outcome == CUDA_ERROR_OUT_OF_MEMORY) result = address;
  if (address == 0) return call.outcome;
  call.outcome = CUDA_SUCCESS;
  heap.device.meter.note_use();
  if (const settings::Fill fill = call.process.settings.fill; fill != settings::Fill::off) {
    const auto pass = call.process.contexts.pass_gate();
    fill_block(fill, heap, {address, size}, reused == 0);
  }
  record(call, use, name, {address, size});
  return CUDA_SUCCESS;
}

/// The driver has served a call that no heap could, or in a context that was not known.
[[gnu::noinline]] void adopt(CallBase& call, Kind kind, ApiCall name, Address address, Bytes size) {
  Use* use = call.thread.binder.proven_use();
  if (use == nullptr) return;
  if (size == 0) return call.thread.count(*use, name, 0);
  Heap& heap = heaps_of(*use).of_kind(kind);
  const pool::Caller caller{call.thread.tag(row_of(kind).purpose), now()};
  heap.blocks.adopt(address, size, caller);
  if (kind == Kind::device) heap.device.meter.note_growth(kind, size);
  record(call, *use, name, {address, size});
}

/// A pointer that is not a live block's. Inside a chunk it must not reach the driver, which would free the whole
/// chunk if it were the first; the driver is given one that is just as wrong.
CUresult free_other(CallBase& call, ApiCall name, Address address, pool::Ownership ownership, auto driver_free) {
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
    call.process.findings.bad_frees.note_bad_pointer(call.thread, name, address);
  return result;
}

/// `free_block` is for a block of a heap of either kind, and `driver_free` for any other pointer.
[[gnu::noinline, gnu::flatten]] CUresult free(CallBase& call, ApiCall name, std::pair<Kind, Kind> either, Use* use,
                                              Address address, auto free_block, auto driver_free) {
  Process& process = call.process;
  Heap* likely = use != nullptr && either.first == Kind::device ? &heaps_of(*use).device() : nullptr;
  const AddressMap::Freeing found = process.addresses.begin_free(address, either, likely);
  const pool::Freeing& block = found.block;
  if (block.ownership != pool::Ownership::block) return free_other(call, name, address, block.ownership, driver_free);
  Heap& heap = *found.heap;
  const auto end = [&] {
    return free_block(heap, block, use != nullptr && &use->context == &heap.context ? &use->event : nullptr);
  };
  call.outcome = process.trace.wanted() ? traced_free(process.trace, heap, name, block, end) : end();
  if (call.outcome == CUDA_SUCCESS)
    call.thread.count(use != nullptr ? *use : call.thread.binder.use_of(heap.context), name, block.requested);
  return call.outcome;
}

bool free_at_once(CallBase& call, ApiCall name, Heap& heap, Use& use, Address address) {
  const Bytes size =
      address != 0 && !call.process.trace.wanted() ? heap.free_at_once(address, call.thread, use.event) : 0;
  if (size == 0) return false;
  call.outcome = CUDA_SUCCESS;
  call.thread.count(use, name, size);
  return true;
}

CUresult allocate_pinned(CallBase& call, ApiCall name, void** result, Bytes size, unsigned flags, auto driver_call) {
  Use* use = call.thread.binder.current_use();
  if (use != nullptr && is_ordinary(result, size) && flags <= ContextHeaps::pooled_flags) {
    auto address = reinterpret_cast<Address>(*result);
    allocate(call, Kind::pinned, *use, name, size, address, flags);
    *result = reinterpret_cast<void*>(address);
    return call.outcome;
  }
  if (driver_call() == CUDA_ERROR_OUT_OF_MEMORY) call.note_need(Kind::pinned, size, nullptr, false);
  if (call.outcome == CUDA_SUCCESS && size > 0)
    adopt(call, Kind::pinned, name, reinterpret_cast<Address>(*result), size);
  return call.outcome;
}

}  // namespace

[[gnu::noinline]] bool is_communicating(CallBase& call) {
  return row_of(call.process.records.stacks.owner_of(call.thread.tag(Purpose::other).stack).library).communicates;
}

// A framework keeps what it takes during a capture apart, for that graph.
pool::Tag tag_for_growth(CallBase& call, Device& device, pool::Tag tag, Bytes size) {
  StackTable& stacks = call.process.records.stacks;
  const Owner owner = stacks.owner_of(tag.stack);
  if (!owner.is_cache || !row_of(owner.library).has_graph_pools) return tag;
  const std::uint64_t capture = call.process.contexts.captures.number();
  if (capture == 0 && !call.thread.site_inside(owner.library, {}).intent.is_for_graphs) return tag;
  tag.stack = stacks.of_pool(owner.library, true);
  const std::lock_guard lock(device.account(Kind::inner).lock);
  device.meter.roles.note_graph_growth(capture, size);
  return tag;
}

[[gnu::flatten]] CUresult mem_alloc(Call<CUdeviceptr*, size_t>& call, CUdeviceptr* result, size_t size) {
  if (!is_ordinary(result, size)) return call.real(result, size), call.finish(size);
  if (Use* use = call.thread.binder.current_use())
    return allocate(call, Kind::device, *use, ApiCall::malloc, size, *result);
  if (call.real(result, size) == CUDA_SUCCESS) adopt(call, Kind::device, ApiCall::malloc, *result, size);
  return call.outcome;
}

CUresult mem_alloc_pitch(Call<CUdeviceptr*, size_t*, size_t, size_t, unsigned>& call, CUdeviceptr* result,
                         size_t* pitch, size_t width, size_t height, unsigned element) {
  const bool ordinary = is_ordinary(result, width) && is_ordinary(pitch, height) &&
                        (element == 4 || element == 8 || element == 16) &&
                        round_up(width, pool::small_step) <= pool::largest_request / height;
  const bool through_heap =
      call.process.allocator.serves() || call.process.settings.limit || call.process.settings.gpu_size;
  Use* use = ordinary && through_heap ? call.thread.binder.current_use() : nullptr;
  if (use == nullptr) {
    if (call.real_with_room(result, pitch, width, height, element) == CUDA_SUCCESS && ordinary) {
      adopt(call, Kind::device, ApiCall::malloc_pitch, *result, *pitch * height);
    }
    return ordinary ? call.finish(width * height) : call.outcome;
  }
  const Bytes row = round_up(width, pool::small_step);
  if (allocate(call, Kind::device, *use, ApiCall::malloc_pitch, row * height, *result) == CUDA_SUCCESS) *pitch = row;
  return call.outcome;
}

[[gnu::flatten]] CUresult mem_free(Call<CUdeviceptr>& call, CUdeviceptr address) {
  Use* use = call.thread.binder.latest_use();
  if (use != nullptr && free_at_once(call, ApiCall::free, heaps_of(*use).device(), *use, address)) return CUDA_SUCCESS;
  return free(
      call, ApiCall::free, {Kind::device, Kind::managed}, use, address,
      [&](Heap& heap, auto& block, CUevent* event) { return heap.free(block, call.thread, event); },
      [&](Address other) { return call.real(other); });
}

CUresult mem_free_async(Call<CUdeviceptr, CUstream>& call, CUdeviceptr address, CUstream stream) {
  return free(
      call, ApiCall::free_async, {Kind::device, Kind::device}, call.thread.binder.latest_use(), address,
      [&](Heap& heap, auto& block, auto) { return heap.free_async(block, call.thread, call.explicit_stream(stream)); },
      [&](Address other) { return call.real(other, stream); });
}

// A reused block's pages must first come back to a host that writes it. Below a page, that costs more than new ones.
CUresult mem_alloc_managed(Call<CUdeviceptr*, size_t, unsigned>& call, CUdeviceptr* result, size_t size,
                           unsigned flags) {
  const bool poolable = is_ordinary(result, size) && size >= pool::page && flags == CU_MEM_ATTACH_GLOBAL;
  if (Use* use = poolable ? call.thread.binder.current_use() : nullptr)
    return allocate(call, Kind::managed, *use, ApiCall::malloc_managed, size, *result);
  if (call.real_for_host(result, size, flags) == CUDA_SUCCESS)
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
  if (use != nullptr && free_at_once(call, ApiCall::free_host, heaps_of(*use).of_kind(Kind::pinned), *use, address))
    return CUDA_SUCCESS;
  return free(
      call, ApiCall::free_host, {Kind::pinned, Kind::pinned}, use, address,
      [&](Heap& heap, auto& block, CUevent* event) { return heap.free(block, call.thread, event); },
      [&](Address other) { return call.real(reinterpret_cast<void*>(other)); });
}

}  // namespace corral::hooks
