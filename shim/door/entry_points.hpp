// Every driver entry point that has a hook. To add one, add a row here and a function in hooks/.
//
// HOOK(exported symbol, the version that asks cuGetProcAddress for it, a function with its signature, the hook).
// The two forms of a stream call share a row, which adds the suffix and version of the per-thread one.
#pragma once

// clang-format off
#define CORRAL_STREAM_HOOK(HOOK, symbol, version, suffix, per_thread_version, like, hook) \
  HOOK(symbol, version, like, hook) HOOK(symbol suffix, per_thread_version, like, hook)
#define CORRAL_PTSZ(HOOK, symbol, version, like, hook) \
  CORRAL_STREAM_HOOK(HOOK, symbol, version, "_ptsz", (version) < 7000 ? 7000 : (version), like, hook)
#define CORRAL_PTDS(HOOK, symbol, version, like, hook) \
  CORRAL_STREAM_HOOK(HOOK, symbol, version, "_ptds", 7000, like, hook)

#define CORRAL_ENTRY_POINTS(HOOK) \
  HOOK("cuGetProcAddress", 11030, variant::get_proc_address, door::get_proc_address_v1) \
  HOOK("cuGetProcAddress_v2", 12000, cuGetProcAddress, door::get_proc_address) \
  \
  HOOK("cuMemAlloc_v2", 3020, cuMemAlloc, hooks::mem_alloc) \
  HOOK("cuMemAllocPitch_v2", 3020, cuMemAllocPitch, hooks::mem_alloc_pitch) \
  HOOK("cuMemFree_v2", 3020, cuMemFree, hooks::mem_free) \
  CORRAL_PTSZ(HOOK, "cuMemFreeAsync", 11020, cuMemFreeAsync, hooks::mem_free_async) \
  HOOK("cuMemAllocHost_v2", 3020, cuMemAllocHost, hooks::mem_alloc_host) \
  HOOK("cuMemHostAlloc", 2020, cuMemHostAlloc, hooks::mem_host_alloc) \
  HOOK("cuMemFreeHost", 2000, cuMemFreeHost, hooks::mem_free_host) \
  \
  HOOK("cuMemGetInfo_v2", 3020, cuMemGetInfo, hooks::mem_get_info) \
  HOOK("cuMemGetAddressRange_v2", 3020, cuMemGetAddressRange, hooks::mem_get_address_range) \
  HOOK("cuPointerGetAttribute", 4000, cuPointerGetAttribute, hooks::pointer_get_attribute) \
  HOOK("cuPointerGetAttributes", 7000, cuPointerGetAttributes, hooks::pointer_get_attributes) \
  HOOK("cuPointerSetAttribute", 6000, cuPointerSetAttribute, hooks::pointer_set_attribute) \
  HOOK("cuMemHostGetDevicePointer_v2", 3020, cuMemHostGetDevicePointer, hooks::mem_host_get_device_pointer) \
  HOOK("cuMemHostGetFlags", 2030, cuMemHostGetFlags, hooks::mem_host_get_flags) \
  HOOK("cuMemGetHandleForAddressRange", 11070, cuMemGetHandleForAddressRange, hooks::mem_get_handle_for_range) \
  HOOK("cuIpcGetMemHandle", 4010, cuIpcGetMemHandle, hooks::ipc_get_mem_handle) \
  HOOK("cuIpcOpenMemHandle", 4010, cuIpcOpenMemHandle, hooks::ipc_open_mem_handle) \
  HOOK("cuIpcOpenMemHandle_v2", 11000, cuIpcOpenMemHandle, hooks::ipc_open_mem_handle) \
  HOOK("cuIpcCloseMemHandle", 4010, cuIpcCloseMemHandle, hooks::ipc_close_mem_handle) \
  \
  HOOK("cuEventCreate", 2000, cuEventCreate, hooks::event_create) \
  HOOK("cuEventDestroy_v2", 4000, cuEventDestroy, hooks::event_destroy) \
  HOOK("cuMemAllocManaged", 6000, cuMemAllocManaged, hooks::mem_alloc_managed) \
  CORRAL_PTSZ(HOOK, "cuMemAllocAsync", 11020, cuMemAllocAsync, hooks::mem_alloc_async) \
  CORRAL_PTSZ(HOOK, "cuMemAllocFromPoolAsync", 11020, cuMemAllocFromPoolAsync, hooks::mem_alloc_from_pool_async) \
  HOOK("cuArrayCreate_v2", 3020, cuArrayCreate, hooks::array_create) \
  HOOK("cuArray3DCreate_v2", 3020, cuArray3DCreate, hooks::array_3d_create) \
  HOOK("cuArrayDestroy", 2000, cuArrayDestroy, hooks::array_destroy) \
  HOOK("cuMipmappedArrayCreate", 5000, cuMipmappedArrayCreate, hooks::mipmapped_array_create) \
  HOOK("cuMipmappedArrayDestroy", 5000, cuMipmappedArrayDestroy, hooks::mipmapped_array_destroy) \
  HOOK("cuMemCreate", 10020, cuMemCreate, hooks::mem_create) \
  HOOK("cuMemRelease", 10020, cuMemRelease, hooks::mem_release) \
  \
  HOOK("cuCtxGetCurrent", 4000, cuCtxGetCurrent, hooks::ctx_get_current) \
  HOOK("cuCtxSetCurrent", 4000, cuCtxSetCurrent, hooks::ctx_set_current) \
  HOOK("cuCtxPushCurrent_v2", 4000, cuCtxPushCurrent, hooks::ctx_push_current) \
  HOOK("cuCtxPopCurrent_v2", 4000, cuCtxPopCurrent, hooks::ctx_pop_current) \
  HOOK("cuCtxGetDevice", 2000, variant::ctx_get_device, hooks::ctx_get_device) \
  HOOK("cuCtxGetDevice_v2", 13000, variant::ctx_get_device_v2, hooks::ctx_get_device_v2) \
  HOOK("cuCtxGetApiVersion", 3020, cuCtxGetApiVersion, hooks::observe) \
  \
  HOOK("cuDevicePrimaryCtxRetain", 7000, cuDevicePrimaryCtxRetain, hooks::primary_retain) \
  HOOK("cuDevicePrimaryCtxRelease", 7000, cuDevicePrimaryCtxRelease, hooks::primary_release) \
  HOOK("cuDevicePrimaryCtxRelease_v2", 11000, cuDevicePrimaryCtxRelease, hooks::primary_release) \
  HOOK("cuDevicePrimaryCtxReset", 7000, cuDevicePrimaryCtxReset, hooks::primary_reset) \
  HOOK("cuDevicePrimaryCtxReset_v2", 11000, cuDevicePrimaryCtxReset, hooks::primary_reset) \
  HOOK("cuCtxCreate_v2", 3020, variant::ctx_create_v2, hooks::ctx_create_v2) \
  HOOK("cuCtxCreate_v3", 11040, variant::ctx_create_v3, hooks::ctx_create_v3) \
  HOOK("cuCtxCreate_v4", 12050, variant::ctx_create_v4, hooks::ctx_create_v4) \
  HOOK("cuCtxDestroy", 2000, cuCtxDestroy, hooks::ctx_destroy) \
  HOOK("cuCtxDestroy_v2", 4000, cuCtxDestroy, hooks::ctx_destroy) \
  HOOK("cuCtxAttach", 2000, variant::ctx_attach, hooks::ctx_attach) \
  HOOK("cuCtxDetach", 2000, cuCtxDestroy, hooks::ctx_detach) \
  HOOK("cuGreenCtxCreate", 12040, variant::green_ctx_create, hooks::green_ctx_create) \
  HOOK("cuGreenCtxDestroy", 12040, variant::green_ctx_destroy, hooks::green_ctx_destroy) \
  HOOK("cuCtxEnablePeerAccess", 4000, cuCtxEnablePeerAccess, hooks::enable_peer_access) \
  HOOK("cuCtxDisablePeerAccess", 4000, cuCtxDisablePeerAccess, hooks::disable_peer_access) \
  CORRAL_PTDS(HOOK, "cuMemcpyPeer", 4000, cuMemcpyPeer, hooks::memcpy_peer) \
  CORRAL_PTSZ(HOOK, "cuMemcpyPeerAsync", 4000, cuMemcpyPeerAsync, hooks::memcpy_peer_async) \
  \
  CORRAL_PTSZ(HOOK, "cuStreamBeginCapture", 10000, variant::begin_capture_v1, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, "cuStreamBeginCapture_v2", 10010, cuStreamBeginCapture, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, "cuStreamBeginCaptureToGraph", 12030, variant::begin_capture_to_graph, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, "cuStreamBeginRecaptureToGraph", 13030, variant::begin_recapture, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, "cuStreamBeginCaptureToCig", 13020, variant::begin_capture_to_cig, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, "cuStreamEndCaptureToCig", 13020, variant::begin_capture_v1, hooks::end_capture_to_cig) \
  CORRAL_PTSZ(HOOK, "cuStreamEndCapture", 10000, cuStreamEndCapture, hooks::end_capture) \
  HOOK("cuStreamDestroy_v2", 4000, cuStreamDestroy, hooks::stream_destroy) \
  \
  CORRAL_PTSZ(HOOK, "cuLaunchKernel", 4000, cuLaunchKernel, hooks::work) \
  CORRAL_PTSZ(HOOK, "cuLaunchKernelEx", 11060, cuLaunchKernelEx, hooks::work) \
  CORRAL_PTSZ(HOOK, "cuLaunchCooperativeKernel", 9000, cuLaunchCooperativeKernel, hooks::work) \
  CORRAL_PTSZ(HOOK, "cuGraphLaunch", 10000, cuGraphLaunch, hooks::work) \
  HOOK("cuLaunch", 2000, variant::launch, hooks::work) \
  HOOK("cuLaunchGrid", 2000, variant::launch_grid, hooks::work) \
  HOOK("cuLaunchGridAsync", 2000, variant::launch_grid_async, hooks::work) \
  HOOK("cuLaunchCooperativeKernelMultiDevice", 9000, variant::launch_on_devices, hooks::work) \
  \
  CORRAL_PTDS(HOOK, "cuMemcpy", 4000, cuMemcpy, hooks::copy) \
  CORRAL_PTSZ(HOOK, "cuMemcpyAsync", 4000, cuMemcpyAsync, hooks::copy) \
  CORRAL_PTDS(HOOK, "cuMemcpyHtoD_v2", 3020, cuMemcpyHtoD, hooks::copy) \
  CORRAL_PTSZ(HOOK, "cuMemcpyHtoDAsync_v2", 3020, cuMemcpyHtoDAsync, hooks::copy) \
  CORRAL_PTDS(HOOK, "cuMemcpyDtoH_v2", 3020, cuMemcpyDtoH, hooks::copy) \
  CORRAL_PTSZ(HOOK, "cuMemcpyDtoHAsync_v2", 3020, cuMemcpyDtoHAsync, hooks::copy) \
  CORRAL_PTDS(HOOK, "cuMemcpyDtoD_v2", 3020, cuMemcpyDtoD, hooks::copy) \
  CORRAL_PTSZ(HOOK, "cuMemcpyDtoDAsync_v2", 3020, cuMemcpyDtoDAsync, hooks::copy) \
  CORRAL_PTSZ(HOOK, "cuMemcpyWithAttributesAsync", 13020, variant::copy_with_attributes, hooks::copy) \
  CORRAL_PTDS(HOOK, "cuMemcpyDtoA_v2", 3020, cuMemcpyDtoA, hooks::copy_to_array) \
  CORRAL_PTDS(HOOK, "cuMemcpyHtoA_v2", 3020, cuMemcpyHtoA, hooks::copy_to_array) \
  CORRAL_PTSZ(HOOK, "cuMemcpyHtoAAsync_v2", 3020, cuMemcpyHtoAAsync, hooks::copy_to_array) \
  CORRAL_PTDS(HOOK, "cuMemcpyAtoD_v2", 3020, cuMemcpyAtoD, hooks::copy_from_array) \
  CORRAL_PTDS(HOOK, "cuMemcpyAtoH_v2", 3020, cuMemcpyAtoH, hooks::copy_from_array) \
  CORRAL_PTSZ(HOOK, "cuMemcpyAtoHAsync_v2", 3020, cuMemcpyAtoHAsync, hooks::copy_from_array) \
  CORRAL_PTDS(HOOK, "cuMemcpy2D_v2", 3020, cuMemcpy2D, hooks::copy_described) \
  CORRAL_PTDS(HOOK, "cuMemcpy2DUnaligned_v2", 3020, cuMemcpy2DUnaligned, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, "cuMemcpy2DAsync_v2", 3020, cuMemcpy2DAsync, hooks::copy_described) \
  CORRAL_PTDS(HOOK, "cuMemcpy3D_v2", 3020, cuMemcpy3D, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, "cuMemcpy3DAsync_v2", 3020, cuMemcpy3DAsync, hooks::copy_described) \
  CORRAL_PTDS(HOOK, "cuMemcpy3DPeer", 4000, cuMemcpy3DPeer, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, "cuMemcpy3DPeerAsync", 4000, cuMemcpy3DPeerAsync, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, "cuMemcpy3DWithAttributesAsync", 13020, variant::copy_3d_with_attributes, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, "cuMemcpyBatchAsync", 12080, variant::copy_batch_v1, hooks::copy_batch) \
  CORRAL_PTSZ(HOOK, "cuMemcpyBatchAsync_v2", 13000, cuMemcpyBatchAsync, hooks::copy_batch) \
  CORRAL_PTSZ(HOOK, "cuMemcpy3DBatchAsync", 12080, variant::copy_batch_3d_v1, hooks::copy_batch_3d) \
  CORRAL_PTSZ(HOOK, "cuMemcpy3DBatchAsync_v2", 13000, cuMemcpy3DBatchAsync, hooks::copy_batch_3d) \
  CORRAL_PTDS(HOOK, "cuMemsetD8_v2", 3020, cuMemsetD8, hooks::fill) \
  CORRAL_PTSZ(HOOK, "cuMemsetD8Async", 3020, cuMemsetD8Async, hooks::fill) \
  CORRAL_PTDS(HOOK, "cuMemsetD16_v2", 3020, cuMemsetD16, hooks::fill) \
  CORRAL_PTSZ(HOOK, "cuMemsetD16Async", 3020, cuMemsetD16Async, hooks::fill) \
  CORRAL_PTDS(HOOK, "cuMemsetD32_v2", 3020, cuMemsetD32, hooks::fill) \
  CORRAL_PTSZ(HOOK, "cuMemsetD32Async", 3020, cuMemsetD32Async, hooks::fill) \
  CORRAL_PTDS(HOOK, "cuMemsetD2D8_v2", 3020, cuMemsetD2D8, hooks::fill_2d) \
  CORRAL_PTSZ(HOOK, "cuMemsetD2D8Async", 3020, cuMemsetD2D8Async, hooks::fill_2d) \
  CORRAL_PTDS(HOOK, "cuMemsetD2D16_v2", 3020, cuMemsetD2D16, hooks::fill_2d) \
  CORRAL_PTSZ(HOOK, "cuMemsetD2D16Async", 3020, cuMemsetD2D16Async, hooks::fill_2d) \
  CORRAL_PTDS(HOOK, "cuMemsetD2D32_v2", 3020, cuMemsetD2D32, hooks::fill_2d) \
  CORRAL_PTSZ(HOOK, "cuMemsetD2D32Async", 3020, cuMemsetD2D32Async, hooks::fill_2d) \
  HOOK("cuGraphAddMemcpyNode", 10000, cuGraphAddMemcpyNode, hooks::describe_node) \
  HOOK("cuGraphAddMemsetNode", 10000, cuGraphAddMemsetNode, hooks::describe_node) \
  HOOK("cuGraphMemcpyNodeSetParams", 10000, cuGraphMemcpyNodeSetParams, hooks::describe_node) \
  HOOK("cuGraphMemsetNodeSetParams", 10000, cuGraphMemsetNodeSetParams, hooks::describe_node) \
  HOOK("cuGraphExecMemcpyNodeSetParams", 10020, cuGraphExecMemcpyNodeSetParams, hooks::describe_node) \
  HOOK("cuGraphExecMemsetNodeSetParams", 10020, cuGraphExecMemsetNodeSetParams, hooks::describe_node) \
  HOOK("cuGraphAddNode_v2", 12030, cuGraphAddNode, hooks::describe_node) \
  HOOK("cuGraphNodeSetParams", 12020, cuGraphNodeSetParams, hooks::describe_node) \
  HOOK("cuGraphExecNodeSetParams", 12020, cuGraphExecNodeSetParams, hooks::describe_node) \
  HOOK("cuGraphAddNode", 12020, variant::add_node_v1, hooks::describe_node) \
  \
  HOOK("cuCtxSynchronize", 2000, variant::ctx_synchronize, hooks::observe) \
  HOOK("cuCtxSynchronize_v2", 13000, cuCtxDestroy, hooks::observe) \
  CORRAL_PTSZ(HOOK, "cuStreamSynchronize", 2000, cuStreamSynchronize, hooks::observe) \
  CORRAL_PTSZ(HOOK, "cuStreamQuery", 2000, cuStreamQuery, hooks::observe) \
  HOOK("cuEventSynchronize", 2000, cuEventSynchronize, hooks::observe) \
  HOOK("cuEventQuery", 2000, cuEventQuery, hooks::observe) \
  \
  HOOK("cuModuleLoad", 2000, cuModuleLoad, hooks::needs_memory) \
  HOOK("cuModuleLoadData", 2000, cuModuleLoadData, hooks::needs_memory) \
  HOOK("cuModuleLoadDataEx", 2010, cuModuleLoadDataEx, hooks::needs_memory) \
  HOOK("cuModuleLoadFatBinary", 2000, cuModuleLoadFatBinary, hooks::needs_memory) \
  HOOK("cuModuleGetFunction", 2000, cuModuleGetFunction, hooks::needs_memory) \
  HOOK("cuModuleGetGlobal_v2", 3020, cuModuleGetGlobal, hooks::needs_memory) \
  HOOK("cuLibraryLoadData", 12000, cuLibraryLoadData, hooks::needs_memory) \
  HOOK("cuLibraryLoadFromFile", 12000, cuLibraryLoadFromFile, hooks::needs_memory) \
  HOOK("cuLibraryGetModule", 12000, cuLibraryGetModule, hooks::needs_memory) \
  HOOK("cuLibraryGetGlobal", 12000, cuLibraryGetGlobal, hooks::needs_memory) \
  HOOK("cuKernelGetFunction", 12000, cuKernelGetFunction, hooks::needs_memory) \
  HOOK("cuGraphInstantiate", 10000, variant::graph_instantiate, hooks::needs_memory) \
  HOOK("cuGraphInstantiate_v2", 11000, variant::graph_instantiate, hooks::needs_memory) \
  HOOK("cuGraphInstantiateWithFlags", 11040, cuGraphInstantiateWithFlags, hooks::needs_memory) \
  CORRAL_PTSZ(HOOK, "cuGraphInstantiateWithParams", 12000, cuGraphInstantiateWithParams, hooks::needs_memory) \
  CORRAL_PTSZ(HOOK, "cuGraphUpload", 11010, cuGraphUpload, hooks::needs_memory) \
  HOOK("cuCtxSetLimit", 3010, cuCtxSetLimit, hooks::needs_memory) \
  HOOK("cuStreamCreate", 2000, cuStreamCreate, hooks::needs_memory) \
  HOOK("cuStreamCreateWithPriority", 5050, cuStreamCreateWithPriority, hooks::needs_memory) \
  HOOK("cuMemHostRegister_v2", 6050, cuMemHostRegister, hooks::needs_memory)
// clang-format on
