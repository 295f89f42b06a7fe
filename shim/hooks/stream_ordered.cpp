// cudaMallocAsync, and the driver's pools that serve it.
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

/// The GPU of the allocation, where that may not be the thread's; else null.
Device* device_for(CallBase& call, CUmemoryPool pool, CUstream stream) {
  const Contexts& contexts = call.process.contexts;
  if (contexts.live().size() < 2) return nullptr;
  for (const Context& context : contexts.live()) {
    if (pool != nullptr && context.device.meter.has_pool(pool)) return &context.device;
  }
  CUcontext handle = nullptr;
  call.process.driver.stream_context(call.explicit_stream(stream), &handle);
  const Context* context = contexts.find(handle);
  return context != nullptr ? &context->device : nullptr;
}

/// A pool that the program names may be on the host, or managed.
Kind kind_at(const Driver& driver, Address address) {
  unsigned type = 0, is_managed = 0;
  driver.pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
  driver.pointer_attribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
  return is_managed != 0              ? Kind::managed_in_order
         : type == CU_MEMORYTYPE_HOST ? Kind::pinned_in_order
                                      : Kind::stream_ordered;
}

/// The GPU whose size it is held to, if one is set.
Device* shrunk_device(CallBase& call, CUmemoryPool pool, CUstream stream) {
  Context* context = call.thread.binder.latest_context();
  if (!call.process.settings.gpu_size || context == nullptr) return nullptr;
  if (pool != nullptr) return call.process.stream_pools.device_of(pool);
  Device* elsewhere = device_for(call, pool, stream);
  return elsewhere != nullptr ? elsewhere : &context->device;
}

/// What of `size` that pool does not hold unused.
Bytes growth_for(const Driver& driver, Device& device, CUmemoryPool pool, Bytes size) {
  const RelaxedCapture relaxed(driver);
  cuuint64_t reserved = 0, used = SIZE_MAX;
  if (pool == nullptr) driver.current_pool(&pool, device.ordinal);
  driver.pool_attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved);
  driver.pool_attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
  const Bytes in_all_pools = device.statistics(Kind::stream_ordered).requested_bytes.all.current;
  return less(size, less(reserved, std::min<Bytes>(used, in_all_pools)));
}

/// `pool` is null for the device's current one.
CUresult allocate_in_order(CallBase& call, const CUdeviceptr* result, Bytes size, CUmemoryPool pool, CUstream stream,
                           auto driver_call) {
  Context* context = call.thread.binder.latest_context();
  std::optional<Meter::Change> change;
  if (context != nullptr && !context->device.meter.asks_pools()) change.emplace(context->device.meter);
  Device* shrunk = shrunk_device(call, pool, stream);
  const Permit permit(shrunk);
  if (shrunk != nullptr && growth_for(call.process.driver, *shrunk, pool, size) > permit.left())
    return call.outcome = CUDA_ERROR_OUT_OF_MEMORY, call.finish(size, shrunk);
  const bool is_timed = call.process.stream_pools.may_regrow();
  const Time start = is_timed ? precise_now() : Time{};
  if (driver_call() != CUDA_SUCCESS && call.outcome != CUDA_ERROR_OUT_OF_MEMORY) return call.outcome;
  const std::optional<Time> took = is_timed ? std::optional(precise_now() - start) : std::nullopt;
  Device* device = device_for(call, pool, stream);
  const bool is_devices = pool == nullptr || call.process.stream_pools.device_of(pool) != nullptr;
  if (call.outcome != CUDA_SUCCESS) return is_devices ? call.finish(size, device) : call.outcome;
  const Kind kind = call.is_capturing(stream) ? Kind::graph_memory
                    : is_devices              ? Kind::stream_ordered
                                              : kind_at(call.process.driver, *result);
  CUmemoryPool followed = nullptr;
  if (kind == Kind::stream_ordered) {
    if (device == nullptr && context != nullptr && call.process.contexts.live().size() == 1) device = &context->device;
    if (device != nullptr && size > 0 && call.process.allocator.pools_by_default())
      followed = call.process.stream_pools.note_allocation(pool, *device, size, took);
  }
  return record_creation(call, ApiCall::malloc_async, kind, *result, size, device, followed);
}

}  // namespace

CUresult mem_alloc_async(Call<CUdeviceptr*, size_t, CUstream>& call, CUdeviceptr* result, size_t size,
                         CUstream stream) {
  return allocate_in_order(call, result, size, nullptr, stream,
                           [&] { return call.real_with_room(result, size, stream); });
}

CUresult mem_alloc_from_pool(Call<CUdeviceptr*, size_t, CUmemoryPool, CUstream>& call, CUdeviceptr* result, size_t size,
                             CUmemoryPool pool, CUstream stream) {
  return allocate_in_order(call, result, size, pool, stream,
                           [&] { return call.real_for_host(result, size, pool, stream); });
}

CUresult mem_pool_create(Call<CUmemoryPool*, const CUmemPoolProps*>& call, CUmemoryPool* pool,
                         const CUmemPoolProps* properties) {
  if (call.real(pool, properties) != CUDA_SUCCESS) return call.outcome;
  const bool is_devices = properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                          properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  Device* device = is_devices ? &call.process.ledger.device(properties->location.id) : nullptr;
  if (device != nullptr) device->meter.add_pool(*pool);
  record_without_context(call, Kind::memory_pool, key_of(*pool), device);
  return CUDA_SUCCESS;
}

CUresult mem_pool_destroy(Call<CUmemoryPool>& call, CUmemoryPool pool) {
  call.process.stream_pools.forget(pool);
  for (Device* device : call.process.ledger.devices()) device->meter.remove_pool(pool);
  return destroy(call, {}, Kind::memory_pool, pool);
}

CUresult mem_pool_set_attribute(Call<CUmemoryPool, CUmemPool_attribute, void*>& call, CUmemoryPool pool,
                                CUmemPool_attribute attribute, void* value) {
  const auto set = [&] { return call.real(pool, attribute, value); };
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? call.process.stream_pools.leave_to_program(pool, set) : set();
}

CUresult mem_pool_get_attribute(Call<CUmemoryPool, CUmemPool_attribute, void*>& call, CUmemoryPool pool,
                                CUmemPool_attribute attribute, void* value) {
  StreamPools& pools = call.process.stream_pools;
  const auto ask = [&] { return call.real(pool, attribute, value); };
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) pools.release_idle(pool);
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
             ? pools.ask_threshold(pool, static_cast<cuuint64_t*>(value), ask)
             : ask();
}

}  // namespace corral::hooks
