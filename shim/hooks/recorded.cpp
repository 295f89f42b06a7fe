// What is recorded by thread and device, and left to the driver. Events are cheap already, and a recycled one would
// keep its state.
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

/// Without the driver's padding.
Bytes array_bytes(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  return shape.Width * std::max<Bytes>(shape.Height, 1) * std::max<Bytes>(shape.Depth, 1) * shape.NumChannels *
         channel_bytes(shape.Format);
}

/// Makes `driver_call`, during which the driver and the accounts disagree about the thread's GPU.
CUresult changing(CallBase& call, auto driver_call) {
  std::optional<Meter::Change> change;
  if (Context* context = call.thread.binder.latest_context()) change.emplace(context->device.meter);
  return driver_call();
}

template <class Array, class... Rest>
CUresult create_array(Call<Array*, Rest...>& call, Bytes size, Array* array, Rest... rest) {
  return changing(call, [&] {
    Context* context = call.thread.binder.latest_context();
    const Permit permit(context != nullptr ? &context->device : nullptr);
    call.outcome = size <= permit.left() ? call.real(array, rest...) : CUDA_ERROR_OUT_OF_MEMORY;
    if (call.outcome != CUDA_SUCCESS) return call.finish(size);
    return record_creation(call, ApiCall::malloc_array, Kind::array, key_of(*array), size);
  });
}

}  // namespace

[[gnu::flatten]] CUresult record_creation(CallBase& call, std::optional<ApiCall> name, Kind kind, Address key,
                                          Bytes size, Device* elsewhere, CUmemoryPool pool) {
  Thread& thread = call.thread;
  Ledger& ledger = call.process.ledger;
  Use* use = thread.binder.proven_use();
  if (use == nullptr) return CUDA_SUCCESS;
  // The call's bytes are counted under a GPU.
  const Bytes counted = is_on_host(kind) ? 0 : size;
  if (name) thread.count(*use, *name, counted);
  Device& device = elsewhere != nullptr ? *elsewhere : use->context.device;
  const pool::Tag tag = thread.tag(row_of(kind).purpose);
  if (name) call.process.trace.note(device, *name, tag.thread, {key, size});
  if (key != 0) ledger.add({kind, &device, use->context.id, {{}, key, size, tag}, pool});
  if (kind == Kind::stream_ordered && call.process.guard) call.process.guard->note_allocation(tag, false);
  if (name && allocates_on_device(*name)) call.note_allocated(counted);
  return CUDA_SUCCESS;
}

void record_without_context(CallBase& call, Kind kind, Address key, Device* device) {
  Context* context = call.thread.binder.latest_context();
  if (device == nullptr && context != nullptr) device = &context->device;
  if (device != nullptr) call.process.ledger.add({kind, device, -1, {{}, key, 0, call.thread.tag(Purpose::other)}});
}

CUresult record_destruction(CallBase& call, std::optional<ApiCall> name, const std::optional<Allocation>& ended) {
  Thread& thread = call.thread;
  Ledger& ledger = call.process.ledger;
  if (call.outcome != CUDA_SUCCESS && ended) ledger.add(*ended);
  if (call.outcome != CUDA_SUCCESS || !name) return call.outcome;
  // A thread with no context of its own is counted under the allocation's.
  Use* use = thread.binder.latest_use();
  if (use == nullptr && ended && !row_of(ended->kind).outlives_context)
    use = &thread.binder.use_of(call.process.contexts.with_id(ended->context));
  if (use != nullptr) thread.count(*use, *name, ended && !is_on_host(ended->kind) ? ended->event.size : 0);
  if (ended) call.process.trace.note(*ended->device, *name, thread.tid, {ended->event.address, ended->event.size});
  return CUDA_SUCCESS;
}

[[gnu::flatten]] CUresult event_create(Call<CUevent*, unsigned>& call, CUevent* event, unsigned flags) {
  if (call.real(event, flags) != CUDA_SUCCESS) return call.finish();
  return record_creation(call, ApiCall::event_create, Kind::event, key_of(*event));
}

[[gnu::flatten]] CUresult event_destroy(Call<CUevent>& call, CUevent event) {
  return destroy(call, ApiCall::event_destroy, Kind::event, event);
}

CUresult host_register(Call<void*, size_t, unsigned>& call, void* buffer, size_t size, unsigned flags) {
  if (call.real_for_host(buffer, size, flags) == CUDA_SUCCESS)
    return record_creation(call, {}, Kind::registered, key_of(buffer), size);
  if (call.outcome == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
    call.process.findings.bad_frees.note_still_registered({key_of(buffer), size});
  return call.outcome;
}

CUresult host_unregister(Call<void*>& call, void* buffer) { return destroy(call, {}, Kind::registered, buffer); }

CUresult array_create(Call<CUarray*, const CUDA_ARRAY_DESCRIPTOR*>& call, CUarray* array,
                      const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (shape == nullptr) return call.real(array, shape);
  return create_array(call, array_bytes({shape->Width, shape->Height, 0, shape->Format, shape->NumChannels}), array,
                      shape);
}

CUresult array_3d_create(Call<CUarray*, const CUDA_ARRAY3D_DESCRIPTOR*>& call, CUarray* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return shape == nullptr ? call.real(array, shape) : create_array(call, array_bytes(*shape), array, shape);
}

CUresult mipmapped_array_create(Call<CUmipmappedArray*, const CUDA_ARRAY3D_DESCRIPTOR*, unsigned>& call,
                                CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  if (shape == nullptr) return call.real(array, shape, levels);
  return create_array(call, array_bytes(*shape), array, shape, levels);
}

CUresult array_destroy(Call<CUarray>& call, CUarray array) {
  return changing(call, [&] { return destroy(call, ApiCall::free_array, Kind::array, array); });
}

CUresult mipmapped_array_destroy(Call<CUmipmappedArray>& call, CUmipmappedArray array) {
  return changing(call, [&] { return destroy(call, ApiCall::free_array, Kind::array, array); });
}

}  // namespace corral::hooks
