// The hooks that door/entry_points.hpp lists, by the file that defines them.
#pragma once

#include "shim/hooks/call.hpp"

namespace corral::hooks {

// memory.cpp
Hook<CUdeviceptr*, size_t> mem_alloc;
Hook<CUdeviceptr*, size_t*, size_t, size_t, unsigned> mem_alloc_pitch;
Hook<CUdeviceptr> mem_free;
Hook<CUdeviceptr, CUstream> mem_free_async;
Hook<void**, size_t> mem_alloc_host;
Hook<void**, size_t, unsigned> mem_host_alloc;
Hook<void*> mem_free_host;

// queries.cpp
Hook<size_t*, size_t*> mem_get_info;
Hook<CUdeviceptr*, size_t*, CUdeviceptr> mem_get_address_range;
Hook<void*, CUpointer_attribute, CUdeviceptr> pointer_get_attribute;
Hook<unsigned, CUpointer_attribute*, void**, CUdeviceptr> pointer_get_attributes;
Hook<const void*, CUpointer_attribute, CUdeviceptr> pointer_set_attribute;
Hook<CUdeviceptr*, void*, unsigned> mem_host_get_device_pointer;
Hook<unsigned*, void*> mem_host_get_flags;

// sharing.cpp
Hook<CUipcMemHandle*, CUdeviceptr> ipc_get_mem_handle;
Hook<CUdeviceptr*, CUipcMemHandle, unsigned> ipc_open_mem_handle;
Hook<CUdeviceptr> ipc_close_mem_handle;
Hook<void*, CUdeviceptr, size_t, CUmemRangeHandleType, unsigned long long> mem_get_handle_for_range;
Hook<CUcontext, unsigned> enable_peer_access;
Hook<CUcontext> disable_peer_access;

// recorded.cpp
/// After the driver has made `key`. `exists` is false for a graph's node, which has no memory until it runs.
CUresult record_creation(CallBase& call, ApiCall name, Kind kind, Address key, Bytes size, bool exists = true);
/// Calls `driver_call`, which destroys `key`, and records that if it succeeds.
CUresult record_destruction(CallBase& call, ApiCall name, Kind kind, Address key,
                            const std::function<CUresult()>& driver_call);
Hook<CUevent*, unsigned> event_create;
Hook<CUdeviceptr*, size_t, unsigned> mem_alloc_managed;
Hook<CUarray*, const CUDA_ARRAY_DESCRIPTOR*> array_create;
Hook<CUarray*, const CUDA_ARRAY3D_DESCRIPTOR*> array_3d_create;
Hook<CUmipmappedArray*, const CUDA_ARRAY3D_DESCRIPTOR*, unsigned> mipmapped_array_create;
Hook<CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long> mem_create;

// binding.cpp
Hook<CUcontext*> ctx_get_current;
Hook<CUcontext> ctx_set_current;
Hook<CUcontext> ctx_push_current;
Hook<CUcontext*> ctx_pop_current;
Hook<CUdevice*> ctx_get_device;
Hook<CUdevice*, CUcontext> ctx_get_device_v2;

// lifetimes.cpp
Hook<CUcontext*, CUdevice> primary_retain;
Hook<CUdevice> primary_release;
Hook<CUdevice> primary_reset;
CUresult note_created(CallBase& call, const CUcontext* handle, CUdevice device);
Hook<CUcontext> ctx_destroy;
Hook<CUcontext*, unsigned> ctx_attach;
Hook<CUcontext> ctx_detach;
Hook<CUgreenCtx*, CUdevResourceDesc, CUdevice, unsigned> green_ctx_create;
Hook<CUgreenCtx> green_ctx_destroy;

// captures.cpp
void note_capture_begins(CallBase& call, CUstream stream);
void note_capture_ended(CallBase& call, CUstream stream);
Hook<CUstream> end_capture_to_cig;
Hook<CUstream, CUgraph*> end_capture;
Hook<CUstream> stream_destroy;

template <ApiCall name, Kind kind, class Handle>
CUresult destroy(Call<Handle>& call, Handle handle) {
  return record_destruction(call, name, kind, std::bit_cast<Address>(handle), [&] { return call.real(handle); });
}

/// With or without a pool, the stream comes last.
template <class... Rest>
CUresult mem_alloc_async(Call<CUdeviceptr*, size_t, Rest...>& call, CUdeviceptr* result, size_t size, Rest... rest) {
  if (call.real_with_room(result, size, rest...) != CUDA_SUCCESS) return call.outcome;
  const bool exists = *result != 0 && !call.is_capturing(std::get<CUstream>(std::tuple(rest...)));
  return record_creation(call, ApiCall::malloc_async, Kind::stream_ordered, *result, size, exists);
}

/// In every version, the device comes last.
template <class... Rest>
CUresult ctx_create(Call<CUcontext*, Rest...>& call, CUcontext* handle, Rest... rest) {
  if (call.real_with_room(handle, rest...) != CUDA_SUCCESS) return call.outcome;
  return note_created(call, handle, std::get<sizeof...(Rest) - 1>(std::tuple(rest...)));
}

template <class... Rest>
CUresult begin_capture(Call<CUstream, Rest...>& call, CUstream stream, Rest... rest) {
  note_capture_begins(call, stream);
  if (call.real(stream, rest...) != CUDA_SUCCESS) note_capture_ended(call, stream);
  return call.outcome;
}

/// A launch. One that loads its kernel or grows the local memory can run out. Inlined, since each frame on the way
/// would copy its eleven arguments again.
template <class... Arguments>
[[gnu::always_inline]] inline CUresult work(Call<Arguments...>& call, Arguments... arguments) {
  if (call.real_with_room(arguments...) == CUDA_SUCCESS) call.thread.binder.note_activity(report::Activity::work);
  return call.outcome;
}

template <class... Arguments>
CUresult needs_memory(Call<Arguments...>& call, Arguments... arguments) {
  return call.real_with_room(arguments...);
}

/// Hooked only so that a sticky error, or a step of a binding, is seen.
template <class... Arguments>
CUresult observe(Call<Arguments...>& call, Arguments... arguments) {
  return call.real(arguments...);
}

}  // namespace corral::hooks
