// The hooks that door/entry_points.hpp lists, by the file that defines them.
#pragma once

#include "shim/hooks/call.hpp"

namespace corral::hooks {

// memory.cpp
Hook<CUdeviceptr*, size_t> mem_alloc;
Hook<CUdeviceptr*, size_t*, size_t, size_t, unsigned> mem_alloc_pitch;
Hook<CUdeviceptr> mem_free;
Hook<CUdeviceptr, CUstream> mem_free_async;
Hook<CUdeviceptr*, size_t, unsigned> mem_alloc_managed;
Hook<void**, size_t> mem_alloc_host;
Hook<void**, size_t, unsigned> mem_host_alloc;
Hook<void*> mem_free_host;

// queries.cpp
Hook<size_t*, size_t*> mem_get_info;
Hook<size_t*, CUdevice> device_total_mem;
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
Hook<void*, CUmemGenericAllocationHandle, CUmemAllocationHandleType, unsigned long long> mem_export;
Hook<CUcontext, unsigned> enable_peer_access;
Hook<CUcontext> disable_peer_access;

// memory.cpp
/// The tag of an allocation that goes to the driver: `tag`, unless it grows a framework's pools for graphs.
pool::Tag tag_for_growth(CallBase& call, Device& device, pool::Tag tag, Bytes size);
/// Whether the caller is a communication library.
bool is_communicating(CallBase& call);

// recorded.cpp
/// After the driver has made `key`, in the thread's context. A call without a `name` is not counted or traced.
CUresult record_creation(CallBase& call, std::optional<ApiCall> name, Kind kind, Address key, Bytes size = 0,
                         Device* elsewhere = nullptr, CUmemoryPool pool = nullptr);
/// The same for what needs no context. It goes under `device`, or else the thread's GPU if it has one.
void record_without_context(CallBase& call, Kind kind, Address key, Device* device = nullptr);
/// After the driver was asked to destroy `key`, which had been taken out of the ledger as `ended`.
CUresult record_destruction(CallBase& call, std::optional<ApiCall> name, const std::optional<Allocation>& ended);
Hook<CUevent*, unsigned> event_create;
Hook<CUarray*, const CUDA_ARRAY_DESCRIPTOR*> array_create;
Hook<CUarray*, const CUDA_ARRAY3D_DESCRIPTOR*> array_3d_create;
Hook<CUmipmappedArray*, const CUDA_ARRAY3D_DESCRIPTOR*, unsigned> mipmapped_array_create;
Hook<CUarray> array_destroy;
Hook<CUmipmappedArray> mipmapped_array_destroy;
Hook<CUevent> event_destroy;
Hook<void*, size_t, unsigned> host_register;
Hook<void*> host_unregister;

// stream_ordered.cpp
Hook<CUdeviceptr*, size_t, CUstream> mem_alloc_async;
Hook<CUdeviceptr*, size_t, CUmemoryPool, CUstream> mem_alloc_from_pool;
Hook<CUmemoryPool, CUmemPool_attribute, void*> mem_pool_set_attribute;
Hook<CUmemoryPool, CUmemPool_attribute, void*> mem_pool_get_attribute;
Hook<CUmemoryPool*, const CUmemPoolProps*> mem_pool_create;
Hook<CUmemoryPool> mem_pool_destroy;

// physical.cpp
Hook<CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long> mem_create;
Hook<CUmemGenericAllocationHandle*, void*> mem_retain;
Hook<CUmemGenericAllocationHandle> mem_release;
Hook<CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long> mem_map;
Hook<CUdeviceptr, size_t> mem_unmap;
Hook<CUdeviceptr, size_t, const CUmemAccessDesc*, size_t> mem_set_access;
Hook<CUmemAllocationProp*, CUmemGenericAllocationHandle> mem_properties;

// binding.cpp
Hook<CUcontext*> ctx_get_current;
Hook<CUcontext> ctx_set_current;
Hook<CUcontext> ctx_push_current;
Hook<CUcontext*> ctx_pop_current;
Hook<CUdevice*> ctx_get_device;
Hook<CUdevice*, CUcontext> ctx_get_device_v2;

// lifetimes.cpp
Hook<unsigned> init;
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
void note_capture_begins(CallBase& call, CUstream stream, bool makes_graph);
bool note_capture_ended(CallBase& call, CUstream stream);
Hook<CUstream> end_capture_to_cig;
Hook<CUstream, CUgraph*> end_capture;
Hook<CUstream> stream_destroy;
Hook<CUgraph> graph_destroy;

inline Address key_of(const void* handle) { return reinterpret_cast<Address>(handle); }
inline Address key_of(CUdeviceptr address) { return address; }

/// Makes the call that destroys `handle`, and records that if it succeeds.
template <class Handle>
CUresult destroy(Call<Handle>& call, std::optional<ApiCall> name, Kind kind, Handle handle) {
  const std::optional<Allocation> ended = call.process.ledger.take(kind, key_of(handle));
  call.real(handle);
  return record_destruction(call, name, ended);
}

template <class... Rest>
CUresult graph_create(Call<CUgraph*, Rest...>& call, CUgraph* graph, Rest... rest) {
  return call.real_with_room(graph, rest...) != CUDA_SUCCESS ? call.outcome
                                                             : record_creation(call, {}, Kind::graph, key_of(*graph));
}

/// In every version, the device comes last.
template <class... Rest>
CUresult ctx_create(Call<CUcontext*, Rest...>& call, CUcontext* handle, Rest... rest) {
  const CUdevice device = std::get<sizeof...(Rest) - 1>(std::tuple(rest...));
  const auto making = call.process.contexts.prepare_for(device);
  call.real(handle, rest...);
  return note_created(call, handle, device);
}

template <class... Rest>
CUresult begin_capture(Call<CUstream, Rest...>& call, CUstream stream, Rest... rest) {
  const auto pass = call.process.contexts.pass_gate();
  note_capture_begins(call, stream, (!std::is_same_v<Rest, CUgraph> && ...));
  if (call.real(stream, rest...) != CUDA_SUCCESS) note_capture_ended(call, stream);
  return call.outcome;
}

/// Of a texture or a surface, which each context numbers for itself.
inline Address key_of_object(const CallBase& call, unsigned long long object) {
  return object ^ key_of(call.thread.binder.latest_context()) << 16;
}

template <Kind kind, class... Rest>
CUresult object_create(Call<unsigned long long*, Rest...>& call, unsigned long long* object, Rest... rest) {
  if (call.real_with_room(object, rest...) != CUDA_SUCCESS) return call.outcome;
  return record_creation(call, {}, kind, key_of_object(call, *object));
}

template <Kind kind>
CUresult object_destroy(Call<unsigned long long>& call, unsigned long long object) {
  const std::optional<Allocation> ended = call.process.ledger.take(kind, key_of_object(call, object));
  call.real(object);
  return record_destruction(call, {}, ended);
}

/// It queues something other than a kernel that may wait for a later call.
template <class... Arguments>
CUresult may_block(Call<Arguments...>& call, Arguments... arguments) {
  if (!call.process.contexts.minds_work()) return call.real(arguments...);
  const auto pass = call.process.contexts.before_work();
  return call.real(arguments...);
}

/// A call that is there to wait, and may do so for ever.
template <class... Arguments>
CUresult synchronize(Call<Arguments...>& call, Arguments... arguments) {
  Context* context = call.thread.binder.latest_context();
  if (context != nullptr) context->waiter.times.note_own_wait();
  call.process.contexts.fence_streams();
  const report::Waiting what = (std::is_same_v<Arguments, CUevent> || ...)    ? report::Waiting::for_event
                               : (std::is_same_v<Arguments, CUstream> || ...) ? report::Waiting::for_stream
                                                                              : report::Waiting::for_device;
  const Waits::Wait wait(call.process.contexts.waits, what, call.thread.tag(Purpose::other),
                         context != nullptr ? context->device.ordinal : -1);
  return call.real(arguments...);
}

/// It queues something that touches memory, and waits for nothing.
template <class... Arguments>
CUresult touch(Call<Arguments...>& call, Arguments... arguments) {
  const auto pass = call.process.contexts.pass_gate();
  return call.real_with_room(arguments...);
}

/// From now on, the GPU is not the only one that knows where this memory lies. It takes a token, or an Extent.
void fix_in_place(CallBase& call, auto memory) {
  Spill& spill = call.process.spill;
  if (spill.pages.any()) spill.bring_home(spill.pages.fix(memory));
}

// A later version of each of these has a device after the first argument.
template <class... Arguments>
CUresult multicast_bind_handle(Call<Arguments...>& call, Arguments... arguments) {
  std::tuple all(arguments...);
  CUmemGenericAllocationHandle& memory = std::get<sizeof...(Arguments) - 4>(all);
  fix_in_place(call, memory);
  memory = call.process.spill.pages.handle_of(memory);
  return std::apply([&](auto... each) { return call.real(each...); }, all);
}

template <class... Arguments>
CUresult multicast_bind_address(Call<Arguments...>& call, Arguments... arguments) {
  const std::tuple all(arguments...);
  fix_in_place(call, Extent{std::get<sizeof...(Arguments) - 3>(all), std::get<sizeof...(Arguments) - 2>(all)});
  return call.real(arguments...);
}

/// Hooked only so that a sticky error, a step of a binding, or the use of a stream is seen.
template <class... Arguments>
CUresult observe(Call<Arguments...>& call, Arguments... arguments) {
  return call.real(arguments...);
}

}  // namespace corral::hooks
