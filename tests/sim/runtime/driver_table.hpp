// The driver's entry points, found as NVIDIA's runtime finds them: one dlsym, then cuGetProcAddress for the rest.
#pragma once

#include <cuda.h>

#include "tests/sim/private_table.hpp"

// In the order of asking. CALL(name, version) is kept under cuda.h's name for it, and STREAM is the same with the
// per-thread form asked for too. NEWER is a variant that CUDA 13 added, and ASK is asked for but never called.
// clang-format off
#define CUDART_DRIVER_CALLS(CALL, STREAM, NEWER, ASK) \
  CALL(cuInit, 2000) ASK(cuGetProcAddress, 11030) CALL(cuGetProcAddress, 12000) \
  CALL(cuDriverGetVersion, 2020) CALL(cuGetExportTable, 3000) \
  CALL(cuDeviceGetCount, 2000) CALL(cuDeviceGetName, 2000) CALL(cuDeviceGetUuid, 11040) CALL(cuDeviceTotalMem, 3020) \
  CALL(cuDeviceGetAttribute, 2000) CALL(cuDeviceGetPCIBusId, 4010) CALL(cuDeviceCanAccessPeer, 4000) \
  CALL(cuDevicePrimaryCtxRetain, 7000) CALL(cuDevicePrimaryCtxRelease, 7000) CALL(cuDevicePrimaryCtxSetFlags, 11000) \
  CALL(cuDevicePrimaryCtxGetState, 7000) CALL(cuDevicePrimaryCtxReset, 7000) \
  ASK(cuCtxCreate, 3020) CALL(cuCtxGetFlags, 7000) CALL(cuCtxSetCurrent, 4000) CALL(cuCtxGetCurrent, 4000) \
  CALL(cuCtxGetApiVersion, 3020) CALL(cuCtxGetDevice, 2000) NEWER(cuCtxGetDevice, 13000) \
  CALL(cuCtxSynchronize, 2000) NEWER(cuCtxSynchronize, 13000) CALL(cuCtxPushCurrent, 4000) CALL(cuCtxPopCurrent, 4000) \
  CALL(cuCtxEnablePeerAccess, 4000) CALL(cuCtxDisablePeerAccess, 4000) \
  CALL(cuLibraryLoadData, 12000) CALL(cuLibraryGetKernel, 12000) CALL(cuLibraryUnload, 12000) \
  CALL(cuMemGetInfo, 3020) CALL(cuMemAllocManaged, 6000) CALL(cuMemAlloc, 3020) CALL(cuMemAllocPitch, 3020) \
  CALL(cuMemFree, 3020) ASK(cuMemGetAddressRange, 3020) CALL(cuMemFreeHost, 2000) CALL(cuMemHostAlloc, 2020) \
  CALL(cuMemHostGetDevicePointer, 3020) CALL(cuMemHostGetFlags, 2030) CALL(cuPointerGetAttributes, 7000) \
  STREAM(cuMemAllocAsync, 11020) STREAM(cuMemAllocFromPoolAsync, 11020) STREAM(cuMemFreeAsync, 11020) \
  CALL(cuDeviceGetDefaultMemPool, 11020) CALL(cuArray3DCreate, 3020) CALL(cuArrayDestroy, 2000) \
  STREAM(cuMemcpy, 4000) STREAM(cuMemcpyAsync, 4000) STREAM(cuMemcpyHtoD, 3020) STREAM(cuMemcpyHtoDAsync, 3020) \
  STREAM(cuMemcpyDtoH, 3020) STREAM(cuMemcpyDtoHAsync, 3020) STREAM(cuMemcpyDtoD, 3020) \
  STREAM(cuMemcpyDtoDAsync, 3020) STREAM(cuMemcpyPeer, 4000) STREAM(cuMemcpyPeerAsync, 4000) \
  STREAM(cuMemcpy2DUnaligned, 3020) STREAM(cuMemcpy2DAsync, 3020) \
  STREAM(cuMemsetD8, 3020) STREAM(cuMemsetD8Async, 3020) STREAM(cuMemsetD2D8, 3020) \
  CALL(cuIpcGetMemHandle, 4010) CALL(cuIpcOpenMemHandle, 11000) CALL(cuIpcCloseMemHandle, 4010) \
  CALL(cuEventCreate, 2000) STREAM(cuEventRecord, 2000) CALL(cuEventQuery, 2000) CALL(cuEventSynchronize, 2000) \
  CALL(cuEventDestroy, 4000) CALL(cuEventElapsedTime, 2000) \
  CALL(cuStreamCreate, 2000) CALL(cuStreamDestroy, 4000) STREAM(cuStreamWaitEvent, 3020) STREAM(cuStreamQuery, 2000) \
  STREAM(cuStreamSynchronize, 2000) STREAM(cuLaunchKernel, 4000) STREAM(cuLaunchHostFunc, 10000) \
  STREAM(cuStreamBeginCapture, 10010) STREAM(cuStreamEndCapture, 10000) STREAM(cuStreamIsCapturing, 10000) \
  CALL(cuThreadExchangeStreamCaptureMode, 10010) ASK(cuGraphAddMemAllocNode, 11040) \
  ASK(cuGraphMemAllocNodeGetParams, 11040) CALL(cuGraphInstantiateWithFlags, 11040) STREAM(cuGraphLaunch, 10000) \
  CALL(cuGraphExecDestroy, 10000) CALL(cuGraphDestroy, 10000)
// clang-format on

namespace cudart {

struct DriverTable {
  // NOLINTBEGIN(bugprone-macro-parentheses): the argument is a member's name.
#define CUDART_MEMBER(name, version) decltype(&::name) name = nullptr;
#define CUDART_NEWER_MEMBER(name, version) decltype(&::name##_v2) name##_v2 = nullptr;
#define CUDART_NO_MEMBER(name, version)
  CUDART_DRIVER_CALLS(CUDART_MEMBER, CUDART_MEMBER, CUDART_NEWER_MEMBER, CUDART_NO_MEMBER)
  // NOLINTEND(bugprone-macro-parentheses)

  const sim::PrivateTable* private_calls = nullptr;
  int device_count = 0;
};

/// Opens and initialises the driver. Returns a status in the runtime's numbering.
int load(DriverTable& table);

}  // namespace cudart
