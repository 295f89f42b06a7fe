// The calls that bind a thread to a context, or ask which it has.
#include "shim/hooks/hooks.hpp"
#include "shim/strays/repair.hpp"

namespace corral::hooks {
namespace {

bool repairs(const CallBase& call) {
  return call.variant.from_runtime && call.process.settings.stray == settings::StrayMode::fix;
}

/// cudaGetDevice answers 0 when the driver says that there is no context.
CUresult answer_device(CallBase& call, CUdevice* device) {
  if (call.outcome != CUDA_ERROR_INVALID_CONTEXT || device == nullptr) return call.outcome;
  call.thread.binder.note_device_asked();
  const std::optional<int> meant =
      repairs(call) ? repair_device(call.process.contexts, call.process.strays.intended_devices()) : std::nullopt;
  if (!meant) return call.outcome;
  call.thread.binder.note_promise(*meant);
  *device = *meant;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult ctx_get_current(Call<CUcontext*>& call, CUcontext* handle) {
  if (call.real(handle) != CUDA_SUCCESS || *handle != nullptr) return call.outcome;
  // The runtime follows a context that it finds current. Other code that finds none goes on to choose its own.
  if (repairs(call))
    *handle = repair_binding(call.process.contexts, call.process.strays.intended_devices(), call.thread);
  if (*handle == nullptr && (call.variant.from_runtime || !runtime_recognised)) call.thread.binder.note_unbound();
  return CUDA_SUCCESS;
}

CUresult ctx_set_current(Call<CUcontext>& call, CUcontext handle) {
  if (call.real(handle) == CUDA_SUCCESS) call.thread.binder.note_set(handle);
  return call.outcome;
}

CUresult ctx_push_current(Call<CUcontext>& call, CUcontext handle) {
  if (call.real(handle) == CUDA_SUCCESS) call.thread.binder.note_push(handle, false);
  return call.outcome;
}

CUresult ctx_pop_current(Call<CUcontext*>& call, CUcontext* handle) {
  if (call.real(handle) == CUDA_SUCCESS) call.thread.binder.note_pop();
  return call.outcome;
}

CUresult ctx_get_device(Call<CUdevice*>& call, CUdevice* device) {
  call.real(device);
  return answer_device(call, device);
}

CUresult ctx_get_device_v2(Call<CUdevice*, CUcontext>& call, CUdevice* device, CUcontext handle) {
  call.real(device, handle);
  return handle == nullptr ? answer_device(call, device) : call.outcome;
}

}  // namespace corral::hooks
