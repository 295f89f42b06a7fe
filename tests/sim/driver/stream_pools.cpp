// The pools behind cudaMallocAsync. A pool's handle is its address, and is never used for another.

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

CUmemoryPool handle_of(StreamPool& pool) { return reinterpret_cast<CUmemoryPool>(&pool); }

template <class Body>
CUresult enter_pool(CUmemoryPool handle, Body body) {
  return enter([&] {
    for (StreamPool& pool : driver().memory.stream_pools) {
      if (handle_of(pool) != handle) continue;
      if (const CUresult error = refuse_if_unsafe()) return error;
      return body(pool);
    }
    return CUDA_ERROR_INVALID_VALUE;
  });
}

}  // namespace

extern "C" {

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return enter_device(device, [&] { return answer(pool, handle_of(driver().memory.stream_pools[device])); });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) { return cuDeviceGetDefaultMemPool(pool, device); }

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  const bool is_managed = properties->allocType == CU_MEM_ALLOCATION_TYPE_MANAGED;
  const StreamPool made{.device = properties->location.id,
                        .on_host = !is_managed && properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE,
                        .is_managed = is_managed};
  return enter_device(made.device,
                      [&] { return answer(pool, handle_of(driver().memory.stream_pools.emplace_back(made))); });
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return enter_pool(handle, [](StreamPool& pool) {
    if (&pool == &driver().memory.stream_pools[pool.device]) return CUDA_ERROR_INVALID_VALUE;
    driver().memory.trim(pool, pool.threshold = 0);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return enter_pool(handle, [&](const StreamPool& pool) {
    auto* bytes = static_cast<cuuint64_t*>(value);
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return answer(bytes, pool.threshold);
    const std::size_t used = driver().memory.stream_ordered_pages(pool, false);
    if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT) return answer(bytes, used);
    if (attribute != CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) return CUDA_ERROR_INVALID_VALUE;
    return answer(bytes, used + pool.kept);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return enter_pool(handle, [&](StreamPool& pool) {
    if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || !value) return CUDA_ERROR_INVALID_VALUE;
    return answer(&pool.threshold, *static_cast<const cuuint64_t*>(value));
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, std::size_t most) {
  return enter_pool(handle, [&](StreamPool& pool) {
    driver().memory.trim(pool, most);
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace sim
