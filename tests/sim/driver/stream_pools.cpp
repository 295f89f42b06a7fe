// The pools behind cudaMallocAsync. A device has one, for which its primary context's handle stands.

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

template <class Body>
CUresult enter_pool(CUmemoryPool pool, Body body) {
  return enter([&] {
    const auto* primary = reinterpret_cast<const Context*>(pool);
    if (!driver().knows(primary)) return CUDA_ERROR_INVALID_VALUE;
    if (const CUresult error = refuse_if_unsafe()) return error;
    return body(primary->device, driver().memory.stream_pool(primary->device));
  });
}

}  // namespace

extern "C" {

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return enter_device(device, [&] { return answer(pool, reinterpret_cast<CUmemoryPool>(&driver().primary(device))); });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) { return cuDeviceGetDefaultMemPool(pool, device); }

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return enter_pool(pool, [&](CUdevice device, const StreamPool& state) {
    auto* bytes = static_cast<cuuint64_t*>(value);
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return answer(bytes, state.threshold);
    if (attribute != CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) return CUDA_ERROR_INVALID_VALUE;
    return answer(bytes, driver().memory.stream_ordered_pages(device, false) + state.kept);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return enter_pool(pool, [&](CUdevice, StreamPool& state) {
    if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || !value) return CUDA_ERROR_INVALID_VALUE;
    return answer(&state.threshold, *static_cast<const cuuint64_t*>(value));
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t most) {
  return enter_pool(pool, [&](CUdevice device, StreamPool&) {
    driver().memory.trim_stream_pool(device, most);
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace sim
