// The calls that allocate and free memory with an address: device, pitched, managed, pinned and stream-ordered.

#include <cstdio>
#include <thread>

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

CUresult allocate(CUdeviceptr* address, const Context& context, MemoryKind kind, std::size_t bytes,
                  StreamPool* pool = nullptr) {
  if (!address || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  const Allocation* allocation = driver().memory.allocate(*context.owner, kind, bytes, pool);
  *address = allocation ? allocation->base : 0;
  return allocation ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult allocate_now(CUdeviceptr* address, MemoryKind kind, std::size_t bytes) {
  return enter_context([&](const Context& context) {
    if (const CUresult error = refuse_if_unsafe()) return error;
    return allocate(address, context, kind, bytes);
  });
}

CUresult allocate_pinned(void** pointer, std::size_t bytes, unsigned flags) {
  return enter_context([&](const Context& context) {
    constexpr unsigned known = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    if (const CUresult error = refuse_if_unsafe()) return error;
    if (!pointer || (flags & ~known) != 0) return CUDA_ERROR_INVALID_VALUE;
    *pointer = nullptr;
    if (bytes == 0) return CUDA_SUCCESS;
    CUdeviceptr address = 0;
    if (const CUresult error = allocate(&address, context, MemoryKind::pinned, bytes)) return error;
    driver().memory.starting_at(address)->host_flags = flags | CU_MEMHOSTALLOC_DEVICEMAP;
    return answer(pointer, host_view(address));
  });
}

/// Releases an allocation later, unless the end of its context has done so by then.
auto deferred_release(Allocation& allocation) {
  allocation.leaving = true;
  return [base = allocation.base, id = allocation.id] {
    const Allocation* same = driver().memory.starting_at(base);
    if (same && same->id == id) driver().memory.release(*same);
    return CUDA_SUCCESS;
  };
}

void wait_for_users(Allocation& allocation) {
  Context& owner = allocation.context();
  const bool portable = (allocation.host_flags & CU_MEMHOSTALLOC_PORTABLE) != 0;
  const auto uses = [&](Context& other) {
    if (allocation.kind() == MemoryKind::managed) return true;
    if (allocation.kind() != MemoryKind::pinned) return owner.accessors.contains(&other);
    return portable || other.device != owner.device || &other == this_thread().current();
  };
  Engine& engine = driver().engine;
  std::vector<Work> works = engine.ahead_of({&owner, Stream::whole_context});
  for (Context& other : driver().contexts) {
    if (&other == &owner || !uses(other)) continue;
    for (Work& work : engine.ahead_of({&other, Stream::whole_context})) works.push_back(std::move(work));
  }
  engine.wait(works);
}

/// Needs no current context. A capture's veto comes before any look at the address.
CUresult free_now(CUdeviceptr address, bool (*accepts)(MemoryKind)) {
  return enter([&] {
    const Context* current = this_thread().current();
    if (current && current->active && current->owner->sticky_error) return current->owner->sticky_error;
    if (const CUresult error = refuse_if_unsafe()) return error;
    if (address == 0) return CUDA_SUCCESS;
    Allocation* allocation = driver().memory.starting_at(address);
    if (!allocation || allocation->leaving || !accepts(allocation->kind())) return CUDA_ERROR_INVALID_VALUE;

    Context& owner = allocation->context();
    const auto finish_free = deferred_release(*allocation);
    if (allocation->kind() != MemoryKind::stream_ordered) wait_for_users(*allocation);
    finish_free();
    return owner.sticky_error;
  });
}

}  // namespace

CUresult free_memory(CUdeviceptr address) {
  static const std::chrono::milliseconds lateness(setting("CUDA_SIM_FREE_MS", 0));
  if (lateness.count() > 0) std::fputs("freeing\n", stderr);
  std::this_thread::sleep_for(lateness);
  return free_now(address, [](MemoryKind kind) {
    return kind == MemoryKind::device || kind == MemoryKind::stream_ordered || kind == MemoryKind::managed;
  });
}

CUresult allocate_async(CUdeviceptr* address, std::size_t bytes, CUmemoryPool from, CUstream handle) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (const CUresult error = capture_of(stream) ? CUDA_SUCCESS : refuse_if_unsafe()) return error;
    if (bytes == 0) return answer(address, 0);
    auto* pool = reinterpret_cast<StreamPool*>(from);
    if (const CUresult error = allocate(address, *stream.context, MemoryKind::stream_ordered, bytes, pool))
      return error;
    driver().memory.starting_at(*address)->mapping->of_graph = capture_of(stream) != nullptr;
    return CUDA_SUCCESS;
  });
}

CUresult free_async(CUdeviceptr address, CUstream handle) {
  return enter_stream(handle, [&](const Stream& stream) {
    const bool capturing = capture_of(stream) != nullptr;
    if (const CUresult error = capturing ? CUDA_SUCCESS : refuse_if_unsafe()) return error;
    if (const CUresult error = refuse_if_implicit(stream)) return error;
    if (address == 0) return CUDA_SUCCESS;
    Allocation* allocation = driver().memory.starting_at(address);
    if (!allocation || allocation->leaving) return CUDA_ERROR_INVALID_VALUE;
    const bool stream_ordered = allocation->kind() == MemoryKind::stream_ordered;
    // A graph's memory stays, because each launch uses it again.
    if (capturing) return stream_ordered ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    if (!stream_ordered && allocation->kind() != MemoryKind::device) return CUDA_ERROR_INVALID_VALUE;
    const auto effect = [release = deferred_release(*allocation), stream_ordered, &owner = allocation->context()] {
      Memory& memory = driver().memory;
      const std::size_t before = memory.used(owner.device);
      release();
      const std::size_t freed = stream_ordered ? 0 : before - memory.used(owner.device);
      memory.charge(owner.device, freed);
      owner.unreturned += freed;
      return CUDA_SUCCESS;
    };
    return enqueue(stream, {effect});
  });
}

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return allocate_now(address, MemoryKind::device, bytes);
}

CUresult cuMemAllocPitch(CUdeviceptr* address, std::size_t* pitch, std::size_t width, std::size_t height,
                         unsigned element_size) {
  if (!pitch || (element_size != 4 && element_size != 8 && element_size != 16)) return CUDA_ERROR_INVALID_VALUE;
  const std::size_t row = round_up(width, allocation_alignment);
  std::size_t bytes = 0;
  if (row < width || __builtin_mul_overflow(row, height, &bytes)) bytes = SIZE_MAX;
  if (const CUresult error = allocate_now(address, MemoryKind::device, bytes)) return error;
  return answer(pitch, row);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t bytes, unsigned flags) {
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate_now(address, MemoryKind::managed, bytes);
}

CUresult cuMemFree(CUdeviceptr address) { return free_memory(address); }

CUresult cuMemAllocHost(void** pointer, std::size_t bytes) { return allocate_pinned(pointer, bytes, 0); }

CUresult cuMemHostAlloc(void** pointer, std::size_t bytes, unsigned flags) {
  return allocate_pinned(pointer, bytes, flags);
}

CUresult cuMemFreeHost(void* pointer) {
  return free_now(address_of(pointer), [](MemoryKind kind) { return kind == MemoryKind::pinned; });
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void* value) {
  if (attribute != CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT) return CUDA_ERROR_INVALID_VALUE;
  return enter_device(device, [&] {
    return answer(static_cast<cuuint64_t*>(value),
                  driver().memory.stream_ordered_pages(driver().memory.stream_pools[device], true));
  });
}

CUresult cuMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  return enter_context([&](const Context& context) {
    const Memory& memory = driver().memory;
    static std::size_t looks = 0;
    static const bool restless = setting("CUDA_SIM_RESTLESS", 0) != 0;
    const std::size_t given_up = restless ? ++looks % 3 * neighbours_memory() / 4 : 0;
    static const std::size_t most_free = is_integrated() ? 128 * mebibyte : SIZE_MAX;
    if (free_bytes) *free_bytes = std::min(memory.capacity() - memory.used(context.device) + given_up, most_free);
    if (total_bytes) *total_bytes = memory.capacity();
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace sim
