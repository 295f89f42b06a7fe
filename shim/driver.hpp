// The driver calls that corral makes for itself. They go straight to the driver, past every hook.
#pragma once

#include <cuda.h>

#include <optional>
#include <string>

#include "shim/door/variants.hpp"

namespace corral {

/// One entry point. Where the driver is too old to have it, a call gives CUDA_ERROR_NOT_SUPPORTED.
template <class Signature>
class DriverCall;

void* find_driver_call(const char* symbol);

template <class... Arguments>
class DriverCall<CUresult(Arguments...)> {
 public:
  explicit DriverCall(const char* symbol)
      : function_(reinterpret_cast<decltype(function_)>(find_driver_call(symbol))) {}

  CUresult operator()(Arguments... arguments) const {
    return function_ != nullptr ? function_(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
  }

 private:
  CUresult (*function_)(Arguments...);
};

struct Driver {
  DriverCall<decltype(cuDriverGetVersion)> get_version{"cuDriverGetVersion"};
  DriverCall<decltype(variant::get_proc_address)> get_proc_address{"cuGetProcAddress"};
  DriverCall<decltype(cuDeviceGetCount)> device_count{"cuDeviceGetCount"};
  DriverCall<decltype(cuDeviceGetName)> device_name{"cuDeviceGetName"};
  DriverCall<decltype(cuDeviceGetUuid)> device_uuid{"cuDeviceGetUuid_v2"};
  DriverCall<decltype(cuDeviceGetPCIBusId)> device_pci_id{"cuDeviceGetPCIBusId"};
  DriverCall<decltype(cuDeviceGetAttribute)> device_attribute{"cuDeviceGetAttribute"};
  DriverCall<decltype(cuDeviceTotalMem)> device_memory{"cuDeviceTotalMem_v2"};

  DriverCall<decltype(cuDevicePrimaryCtxRetain)> primary_retain{"cuDevicePrimaryCtxRetain"};
  DriverCall<decltype(cuDevicePrimaryCtxRelease)> primary_release{"cuDevicePrimaryCtxRelease_v2"};
  DriverCall<decltype(cuDevicePrimaryCtxGetState)> primary_state{"cuDevicePrimaryCtxGetState"};
  DriverCall<decltype(cuCtxGetCurrent)> get_current{"cuCtxGetCurrent"};
  DriverCall<decltype(cuCtxSetCurrent)> set_current{"cuCtxSetCurrent"};
  DriverCall<decltype(cuCtxPushCurrent)> push_current{"cuCtxPushCurrent_v2"};
  DriverCall<decltype(cuCtxPopCurrent)> pop_current{"cuCtxPopCurrent_v2"};
  DriverCall<decltype(variant::ctx_get_device)> current_device{"cuCtxGetDevice"};
  DriverCall<decltype(cuCtxGetFlags)> current_flags{"cuCtxGetFlags"};
  DriverCall<decltype(variant::ctx_event)> ctx_record_event{"cuCtxRecordEvent"};
  DriverCall<decltype(variant::ctx_event)> ctx_wait_event{"cuCtxWaitEvent"};

  DriverCall<decltype(cuMemAlloc)> mem_alloc{"cuMemAlloc_v2"};
  DriverCall<decltype(cuMemFree)> mem_free{"cuMemFree_v2"};
  DriverCall<decltype(cuMemFreeAsync)> mem_free_async{"cuMemFreeAsync"};
  DriverCall<decltype(cuMemHostAlloc)> host_alloc{"cuMemHostAlloc"};
  DriverCall<decltype(cuMemFreeHost)> host_free{"cuMemFreeHost"};
  DriverCall<decltype(cuMemGetInfo)> mem_info{"cuMemGetInfo_v2"};
  DriverCall<decltype(cuArray3DGetDescriptor)> array_shape{"cuArray3DGetDescriptor_v2"};
  DriverCall<decltype(cuMemsetD8Async)> memset_async{"cuMemsetD8Async"};

  DriverCall<decltype(cuEventCreate)> event_create{"cuEventCreate"};
  DriverCall<decltype(cuEventQuery)> event_query{"cuEventQuery"};
  DriverCall<decltype(cuEventSynchronize)> event_synchronize{"cuEventSynchronize"};
  DriverCall<decltype(cuStreamCreate)> stream_create{"cuStreamCreate"};
  DriverCall<decltype(cuStreamDestroy)> stream_destroy{"cuStreamDestroy_v2"};
  DriverCall<decltype(cuStreamSynchronize)> stream_synchronize{"cuStreamSynchronize"};
  DriverCall<decltype(cuStreamIsCapturing)> is_capturing{"cuStreamIsCapturing"};
  DriverCall<decltype(cuStreamGetCtx)> stream_context{"cuStreamGetCtx"};
  DriverCall<decltype(cuLaunchHostFunc)> launch_host_function{"cuLaunchHostFunc"};
  DriverCall<decltype(cuThreadExchangeStreamCaptureMode)> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};

  int version() const;

  /// As NVML and nvidia-smi write it; empty if the driver does not say.
  std::string uuid_of(CUdevice device) const;

  /// Why blocks cannot be pooled safely on this driver, if they cannot.
  std::optional<std::string> obstacle_to_pooling() const;
};

/// Makes a context current for a while, if it is not.
class CurrentContext {
 public:
  CurrentContext(const Driver& driver, CUcontext context);
  ~CurrentContext();
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

/// For a while, lets this thread make the calls that would otherwise end a graph capture on any thread.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) { driver_.exchange_capture_mode(&mode_); }
  ~RelaxedCapture() { driver_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// After one of these, every call in the context fails the same way.
bool is_sticky(CUresult error);

/// Formats with a size of their own count as a byte for each channel.
constexpr std::size_t channel_bytes(CUarray_format format) {
  if (format == CU_AD_FORMAT_FLOAT || format == CU_AD_FORMAT_UNSIGNED_INT32 || format == CU_AD_FORMAT_SIGNED_INT32)
    return 4;
  return format == CU_AD_FORMAT_HALF || format == CU_AD_FORMAT_UNSIGNED_INT16 || format == CU_AD_FORMAT_SIGNED_INT16
             ? 2
             : 1;
}

/// An address that no allocation has, for getting the driver's own answer about a pointer that it does not know.
inline constexpr CUdeviceptr nowhere = 1;

}  // namespace corral
