// The driver calls that corral makes for itself. They go past its own hooks, and through any other interposer.
#pragma once

#include <optional>
#include <string>

#include "base/units.hpp"
#include "shim/driver/signatures.hpp"
#include "shim/system/loader.hpp"

namespace corral {

/// One entry point. Where the driver is too old to have it, a call gives CUDA_ERROR_NOT_SUPPORTED.
template <class Signature>
class DriverCall;

template <class... Arguments>
class DriverCall<CUresult (*)(Arguments...)> {
 public:
  explicit DriverCall(const char* symbol) {
    if (void* found = next_definition(symbol)) function_ = reinterpret_cast<decltype(function_)>(found);
  }
  CUresult operator()(Arguments... arguments) const { return function_(arguments...); }

 private:
  CUresult (*function_)(Arguments...) = [](Arguments...) { return CUDA_ERROR_NOT_SUPPORTED; };
};

struct DeviceMemory {
  Bytes unused = 0;
  Bytes available = 0;  ///< On an integrated GPU, also the host's page cache, which the driver counts as used.
  Bytes total = 0;
};

struct Driver {
  DriverCall<PFN_cuDriverGetVersion_v2020> get_version{"cuDriverGetVersion"};
  DriverCall<PFN_cuGetProcAddress_v11030> get_proc_address{"cuGetProcAddress"};
  DriverCall<PFN_cuDeviceGetCount_v2000> device_count{"cuDeviceGetCount"};
  DriverCall<PFN_cuDeviceGetName_v2000> device_name{"cuDeviceGetName"};
  DriverCall<PFN_cuDeviceGetUuid_v11040> device_uuid{"cuDeviceGetUuid_v2"};
  DriverCall<PFN_cuDeviceGetPCIBusId_v4010> device_pci_id{"cuDeviceGetPCIBusId"};
  DriverCall<PFN_cuDeviceGetAttribute_v2000> device_attribute{"cuDeviceGetAttribute"};
  DriverCall<PFN_cuDeviceTotalMem_v3020> device_memory{"cuDeviceTotalMem_v2"};

  DriverCall<PFN_cuDevicePrimaryCtxRetain_v7000> primary_retain{"cuDevicePrimaryCtxRetain"};
  DriverCall<PFN_cuDevicePrimaryCtxRelease_v11000> primary_release{"cuDevicePrimaryCtxRelease_v2"};
  DriverCall<PFN_cuDevicePrimaryCtxGetState_v7000> primary_state{"cuDevicePrimaryCtxGetState"};
  DriverCall<PFN_cuCtxGetCurrent_v4000> get_current{"cuCtxGetCurrent"};
  DriverCall<PFN_cuCtxSetCurrent_v4000> set_current{"cuCtxSetCurrent"};
  DriverCall<PFN_cuCtxPushCurrent_v4000> push_current{"cuCtxPushCurrent_v2"};
  DriverCall<PFN_cuCtxPopCurrent_v4000> pop_current{"cuCtxPopCurrent_v2"};
  DriverCall<PFN_cuCtxGetDevice_v2000> current_device{"cuCtxGetDevice"};
  DriverCall<PFN_cuCtxGetFlags_v7000> current_flags{"cuCtxGetFlags"};
  DriverCall<PFN_cuCtxRecordEvent_v12050> ctx_record_event{"cuCtxRecordEvent"};
  DriverCall<PFN_cuCtxWaitEvent_v12050> ctx_wait_event{"cuCtxWaitEvent"};

  DriverCall<PFN_cuMemAlloc_v3020> mem_alloc{"cuMemAlloc_v2"};
  DriverCall<PFN_cuMemFree_v3020> mem_free{"cuMemFree_v2"};
  DriverCall<PFN_cuMemFreeAsync_v11020> mem_free_async{"cuMemFreeAsync"};
  DriverCall<PFN_cuMemHostAlloc_v2020> host_alloc{"cuMemHostAlloc"};
  DriverCall<PFN_cuMemFreeHost_v2000> host_free{"cuMemFreeHost"};
  DriverCall<PFN_cuMemAllocManaged_v6000> managed_alloc{"cuMemAllocManaged"};
  DriverCall<PFN_cuMemAdvise_v8000> advise{"cuMemAdvise"};
  DriverCall<PFN_cuStreamAttachMemAsync_v6000> attach{"cuStreamAttachMemAsync"};
  DriverCall<PFN_cuPointerSetAttribute_v6000> set_pointer_attribute{"cuPointerSetAttribute"};
  DriverCall<PFN_cuMemGetInfo_v3020> mem_info{"cuMemGetInfo_v2"};
  DriverCall<PFN_cuDeviceGetDefaultMemPool_v11020> default_pool{"cuDeviceGetDefaultMemPool"};
  DriverCall<PFN_cuDeviceGetMemPool_v11020> current_pool{"cuDeviceGetMemPool"};
  DriverCall<PFN_cuMemPoolSetAttribute_v11020> set_pool_attribute{"cuMemPoolSetAttribute"};
  DriverCall<PFN_cuMemPoolTrimTo_v11020> trim_pool{"cuMemPoolTrimTo"};
  DriverCall<PFN_cuMemPoolGetAttribute_v11020> pool_attribute{"cuMemPoolGetAttribute"};
  DriverCall<PFN_cuDeviceGetGraphMemAttribute_v11040> graph_memory_attribute{"cuDeviceGetGraphMemAttribute"};
  DriverCall<PFN_cuPointerGetAttribute_v4000> pointer_attribute{"cuPointerGetAttribute"};
  DriverCall<PFN_cuCtxGetLimit_v3010> current_limit{"cuCtxGetLimit"};
  DriverCall<PFN_cuArray3DGetDescriptor_v3020> array_shape{"cuArray3DGetDescriptor_v2"};
  DriverCall<PFN_cuMemsetD8Async_v3020> memset_async{"cuMemsetD8Async"};
  DriverCall<PFN_cuMemcpyHtoDAsync_v3020> copy_to_device{"cuMemcpyHtoDAsync_v2"};
  DriverCall<PFN_cuMemcpyDtoDAsync_v3020> copy_on_device{"cuMemcpyDtoDAsync_v2"};
  DriverCall<PFN_cuMemcpyDtoHAsync_v3020> copy_to_host{"cuMemcpyDtoHAsync_v2"};

  DriverCall<PFN_cuMemAddressReserve_v10020> address_reserve{"cuMemAddressReserve"};
  DriverCall<PFN_cuMemAddressFree_v10020> address_free{"cuMemAddressFree"};
  DriverCall<PFN_cuMemCreate_v10020> mem_create{"cuMemCreate"};
  DriverCall<PFN_cuMemRelease_v10020> mem_release{"cuMemRelease"};
  DriverCall<PFN_cuMemMap_v10020> mem_map{"cuMemMap"};
  DriverCall<PFN_cuMemUnmap_v10020> mem_unmap{"cuMemUnmap"};
  DriverCall<PFN_cuMemSetAccess_v10020> mem_set_access{"cuMemSetAccess"};

  DriverCall<PFN_cuModuleLoadData_v2000> module_load{"cuModuleLoadData"};
  DriverCall<PFN_cuModuleGetFunction_v2000> module_function{"cuModuleGetFunction"};
  DriverCall<PFN_cuLaunchKernel_v4000> launch_kernel{"cuLaunchKernel"};
  DriverCall<PFN_cuKernelGetName_v12030> kernel_name{"cuKernelGetName"};
  DriverCall<PFN_cuKernelGetParamInfo_v12040> kernel_parameter{"cuKernelGetParamInfo"};
  DriverCall<PFN_cuFuncGetName_v12030> function_name{"cuFuncGetName"};
  DriverCall<PFN_cuFuncGetParamInfo_v12040> function_parameter{"cuFuncGetParamInfo"};

  DriverCall<PFN_cuEventCreate_v2000> event_create{"cuEventCreate"};
  DriverCall<PFN_cuEventQuery_v2000> event_query{"cuEventQuery"};
  DriverCall<PFN_cuEventSynchronize_v2000> event_synchronize{"cuEventSynchronize"};
  DriverCall<PFN_cuStreamCreate_v2000> stream_create{"cuStreamCreate"};
  DriverCall<PFN_cuStreamDestroy_v4000> stream_destroy{"cuStreamDestroy_v2"};
  DriverCall<PFN_cuStreamSynchronize_v2000> stream_synchronize{"cuStreamSynchronize"};
  DriverCall<PFN_cuStreamQuery_v2000> stream_query{"cuStreamQuery"};
  DriverCall<PFN_cuStreamWriteValue32_v11070> stream_write{"cuStreamWriteValue32_v2"};
  DriverCall<PFN_cuStreamIsCapturing_v10000> is_capturing{"cuStreamIsCapturing"};
  DriverCall<PFN_cuStreamGetCtx_v9020> stream_context{"cuStreamGetCtx"};
  DriverCall<PFN_cuLaunchHostFunc_v10000> launch_host_function{"cuLaunchHostFunc"};
  DriverCall<PFN_cuThreadExchangeStreamCaptureMode_v10010> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};

  int version() const;

  /// Null if there is none.
  CUcontext current() const;

  bool has(CUdevice device, CUdevice_attribute attribute) const;

  /// Of the current context's device.
  std::optional<DeviceMemory> memory(bool is_integrated) const;

  /// What every call in the current context would fail with, if anything.
  CUresult health() const;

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

/// Whether a call that missed its hook could free, export or lose a whole chunk, or lose a capture.
bool needs_hook(std::string_view name);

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
