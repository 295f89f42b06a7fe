// What is recorded by thread and device, and left to the driver. Events are cheap already, and a recycled one would
// keep its state.
#include "shim/hooks/hooks.hpp"
#include "shim/hooks/record.hpp"

namespace corral::hooks {
namespace {

std::uint64_t key_of(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

/// Without the driver's padding.
Bytes array_bytes(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  return shape.Width * std::max<Bytes>(shape.Height, 1) * std::max<Bytes>(shape.Depth, 1) * shape.NumChannels *
         channel_bytes(shape.Format);
}

CUresult record_array(CallBase& call, const void* array, Bytes size) {
  return record_creation(call, ApiCall::malloc_array, Kind::array, key_of(array), size);
}

CUresult record_stream_ordered(CallBase& call, Address address, Bytes size, CUstream stream) {
  return record_creation(call, ApiCall::malloc_async, Kind::stream_ordered, address, size,
                         address != 0 && !call.is_capturing(stream));
}

}  // namespace

CUresult event_create(Call<CUevent*, unsigned>& call, CUevent* event, unsigned flags) {
  if (call.real_with_room(event, flags) != CUDA_SUCCESS) return call.outcome;
  return record_creation(call, ApiCall::event_create, Kind::event, key_of(*event), 0);
}

CUresult event_destroy(Call<CUevent>& call, CUevent event) {
  return record_destruction(call, ApiCall::event_destroy, Kind::event, key_of(event), [&] { return call.real(event); });
}

CUresult mem_alloc_managed(Call<CUdeviceptr*, size_t, unsigned>& call, CUdeviceptr* result, size_t size,
                           unsigned flags) {
  if (call.real_with_room(result, size, flags) != CUDA_SUCCESS) return call.outcome;
  return record_creation(call, ApiCall::malloc_managed, Kind::managed, *result, size, size > 0);
}

CUresult mem_alloc_async(Call<CUdeviceptr*, size_t, CUstream>& call, CUdeviceptr* result, size_t size,
                         CUstream stream) {
  if (call.real_with_room(result, size, stream) != CUDA_SUCCESS) return call.outcome;
  return record_stream_ordered(call, *result, size, stream);
}

CUresult mem_alloc_from_pool_async(Call<CUdeviceptr*, size_t, CUmemoryPool, CUstream>& call, CUdeviceptr* result,
                                   size_t size, CUmemoryPool pool, CUstream stream) {
  if (call.real_with_room(result, size, pool, stream) != CUDA_SUCCESS) return call.outcome;
  return record_stream_ordered(call, *result, size, stream);
}

CUresult array_create(Call<CUarray*, const CUDA_ARRAY_DESCRIPTOR*>& call, CUarray* array,
                      const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (call.real_with_room(array, shape) != CUDA_SUCCESS) return call.outcome;
  return record_array(call, *array, array_bytes({shape->Width, shape->Height, 0, shape->Format, shape->NumChannels}));
}

CUresult array_3d_create(Call<CUarray*, const CUDA_ARRAY3D_DESCRIPTOR*>& call, CUarray* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  if (call.real_with_room(array, shape) != CUDA_SUCCESS) return call.outcome;
  return record_array(call, *array, array_bytes(*shape));
}

CUresult array_destroy(Call<CUarray>& call, CUarray array) {
  return record_destruction(call, ApiCall::free_array, Kind::array, key_of(array), [&] { return call.real(array); });
}

CUresult mipmapped_array_create(Call<CUmipmappedArray*, const CUDA_ARRAY3D_DESCRIPTOR*, unsigned>& call,
                                CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  if (call.real_with_room(array, shape, levels) != CUDA_SUCCESS) return call.outcome;
  return record_array(call, *array, array_bytes(*shape));
}

CUresult mipmapped_array_destroy(Call<CUmipmappedArray>& call, CUmipmappedArray array) {
  return record_destruction(call, ApiCall::free_array, Kind::array, key_of(array), [&] { return call.real(array); });
}

CUresult mem_create(Call<CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long>& call,
                    CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                    unsigned long long flags) {
  if (call.real_with_room(handle, size, properties, flags) != CUDA_SUCCESS) return call.outcome;
  const bool on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  return record_creation(call, ApiCall::mem_create, Kind::physical, *handle, size, on_device);
}

CUresult mem_release(Call<CUmemGenericAllocationHandle>& call, CUmemGenericAllocationHandle handle) {
  return record_destruction(call, ApiCall::mem_release, Kind::physical, handle, [&] { return call.real(handle); });
}

}  // namespace corral::hooks
