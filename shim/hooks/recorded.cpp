// What is recorded by thread and device, and left to the driver. Events are cheap already, and a recycled one would
// keep its state.
#include "shim/hooks/hooks.hpp"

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

}  // namespace

CUresult record_creation(CallBase& call, ApiCall name, Kind kind, Address key, Bytes size, bool exists) {
  Thread& thread = call.thread;
  Ledger& ledger = call.process.ledger;
  Use* use = thread.binder.proven_use();
  if (use == nullptr) return CUDA_SUCCESS;
  thread.count(*use, name, size);
  const pool::Tag tag = row_of(kind).leaks ? thread.tag(kind) : pool::Tag{static_cast<std::uint32_t>(thread.tid)};
  const Allocation allocation{kind, &use->context.device, use->context.id, {{}, key, size, tag}};
  if (ledger.wants_events) ledger.publish(kind, *allocation.device, name, allocation.event);
  if (exists) ledger.add(allocation);
  return CUDA_SUCCESS;
}

CUresult record_destruction(CallBase& call, ApiCall name, Kind kind, Address key,
                            const std::function<CUresult()>& driver_call) {
  Thread& thread = call.thread;
  Ledger& ledger = call.process.ledger;
  const std::optional<Allocation> ended = ledger.take(kind, key);
  const CUresult result = driver_call();
  if (result != CUDA_SUCCESS) {
    if (ended) ledger.add(*ended);
    return result;
  }
  // A thread with no context of its own is counted under the allocation's.
  Use* use = thread.binder.current_use();
  if (use == nullptr && ended && !row_of(ended->kind).outlives_context)
    use = &thread.binder.use_of(*call.process.contexts.all()[ended->context]);
  if (use != nullptr) thread.count(*use, name, ended ? ended->event.size : 0);
  if (ended && ledger.wants_events) {
    ledger.publish(ended->kind, *ended->device, name,
                   {{}, key, ended->event.size, {static_cast<std::uint32_t>(thread.tid)}, true});
  }
  return result;
}

CUresult event_create(Call<CUevent*, unsigned>& call, CUevent* event, unsigned flags) {
  if (call.real_with_room(event, flags) != CUDA_SUCCESS) return call.outcome;
  return record_creation(call, ApiCall::event_create, Kind::event, key_of(*event), 0);
}

CUresult mem_alloc_managed(Call<CUdeviceptr*, size_t, unsigned>& call, CUdeviceptr* result, size_t size,
                           unsigned flags) {
  if (call.real_with_room(result, size, flags) != CUDA_SUCCESS) return call.outcome;
  return record_creation(call, ApiCall::malloc_managed, Kind::managed, *result, size, size > 0);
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

CUresult mipmapped_array_create(Call<CUmipmappedArray*, const CUDA_ARRAY3D_DESCRIPTOR*, unsigned>& call,
                                CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  if (call.real_with_room(array, shape, levels) != CUDA_SUCCESS) return call.outcome;
  return record_array(call, *array, array_bytes(*shape));
}

CUresult mem_create(Call<CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long>& call,
                    CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                    unsigned long long flags) {
  if (call.real_with_room(handle, size, properties, flags) != CUDA_SUCCESS) return call.outcome;
  const bool on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  return record_creation(call, ApiCall::mem_create, Kind::physical, *handle, size, on_device);
}

}  // namespace corral::hooks
