// The calls that start CUDA, and make and end contexts.
#include "report/strays.hpp"
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

bool primary_is_active(const Driver& driver, CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  return driver.primary_state(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

/// Makes `driver_call`, after which `ended()` says whether `context`, if there is one, has gone.
CUresult maybe_end(CallBase& call, Context* context, auto driver_call, auto ended) {
  if (context == nullptr) return driver_call();
  if (!call.process.contexts.exiting) ContextHeaps::of(*context).device().before_end();
  call.process.contexts.maybe_end(*context, [&] { return driver_call() == CUDA_SUCCESS && ended(); });
  return call.outcome;
}

/// Makes `driver_call`, which lets go of a primary context, and counts as that many `releases` of it. Most such calls
/// end nothing, and then should not disturb other threads.
CUresult let_go(CallBase& call, Context* primary, int releases, auto driver_call) {
  const auto ended = [&] { return !primary_is_active(call.process.driver, primary->device.ordinal); };
  if (primary == nullptr || !primary->outlasts(releases, driver_call)) {
    return maybe_end(call, primary, driver_call, ended);
  }
  if (ended()) call.process.contexts.maybe_end(*primary, [] { return true; });  // Some release went past the hooks.
  return call.outcome;
}

CUresult failed_to_make(CallBase& call, CUdevice ordinal) {
  Device* device = call.process.ledger.device_if_any(ordinal);
  return device != nullptr ? call.finish(report::estimated_context_bytes, device) : call.outcome;
}

}  // namespace

CUresult init(Call<unsigned>& call, unsigned flags) {
  if (call.real(flags) == CUDA_SUCCESS) call.process.strays.start.note_started(call.thread);
  return call.outcome;
}

CUresult primary_retain(Call<CUcontext*, CUdevice>& call, CUcontext* handle, CUdevice device) {
  Contexts& contexts = call.process.contexts;
  const auto making = contexts.primary_of(device) == nullptr ? contexts.prepare_for(device) : nullptr;
  if (call.real(handle, device) != CUDA_SUCCESS) return failed_to_make(call, device);
  call.thread.binder.note_made(*handle, device, true, "cuDevicePrimaryCtxRetain");
  if (Context* context = contexts.find(*handle)) context->note_retain();
  return CUDA_SUCCESS;
}

CUresult primary_release(Call<CUdevice>& call, CUdevice device) {
  return let_go(call, call.process.contexts.primary_of(device), 1, [&] { return call.real(device); });
}

// cudaDeviceReset, which uses the first version, would have spared this context but for a repair.
CUresult primary_reset(Call<CUdevice>& call, CUdevice device) {
  Context* primary = call.process.contexts.primary_of(device);
  if (call.thread.binder.just_repaired() || (call.variant.first && call.thread.binder.was_only_redirected_to(primary)))
    return CUDA_SUCCESS;
  return maybe_end(
      call, primary, [&] { return call.real(device); }, [] { return true; });
}

CUresult note_created(CallBase& call, const CUcontext* handle, CUdevice device) {
  if (call.outcome != CUDA_SUCCESS) return failed_to_make(call, device);
  call.thread.binder.note_made(*handle, device, false, "cuCtxCreate");
  call.thread.binder.note_push(*handle, true);
  return CUDA_SUCCESS;
}

CUresult ctx_destroy(Call<CUcontext>& call, CUcontext handle) {
  CUcontext current = call.process.driver.current();
  const CUresult result = maybe_end(
      call, call.process.contexts.find(handle), [&] { return call.real(handle); }, [] { return true; });
  if (result == CUDA_SUCCESS && current == handle) call.thread.binder.note_pop();
  return result;
}

CUresult ctx_attach(Call<CUcontext*, unsigned>& call, CUcontext* handle, unsigned flags) {
  if (call.real(handle, flags) != CUDA_SUCCESS) return call.outcome;
  if (Context* context = call.process.contexts.find(*handle)) ++context->attachments;
  return CUDA_SUCCESS;
}

CUresult ctx_detach(Call<CUcontext>& call, CUcontext handle) {
  Context* context = call.process.contexts.find(handle);
  if (context == nullptr || context->primary) return call.real(handle);
  if (context->attachments == 0) return ctx_destroy(call, handle);
  if (call.real(handle) == CUDA_SUCCESS) --context->attachments;
  return call.outcome;
}

CUresult green_ctx_create(Call<CUgreenCtx*, CUdevResourceDesc, CUdevice, unsigned>& call, CUgreenCtx* green,
                          CUdevResourceDesc resources, CUdevice device, unsigned flags) {
  Process& process = call.process;
  const auto making = process.contexts.prepare_for(device);
  if (call.real(green, resources, device, flags) != CUDA_SUCCESS) return failed_to_make(call, device);
  if (CUcontext handle = nullptr; process.contexts.primary_of(device) == nullptr &&
                                  process.driver.primary_retain(&handle, device) == CUDA_SUCCESS) {
    process.driver.primary_release(device);
    call.thread.binder.note_made(handle, device, true, "cuGreenCtxCreate");
  }
  if (Context* primary = process.contexts.primary_of(device)) process.contexts.add_green(*green, *primary);
  process.contexts.leave_single_stream();
  return CUDA_SUCCESS;
}

CUresult green_ctx_destroy(Call<CUgreenCtx>& call, CUgreenCtx green) {
  return let_go(call, call.process.contexts.remove_green(green), 0, [&] { return call.real(green); });
}

}  // namespace corral::hooks
