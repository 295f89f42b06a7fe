// Every driver entry point that has a hook. To add one, add a row here and a function in hooks/.
//
// HOOK(name, the suffix of its exported symbol, the version in cudaTypedefs.h, the hook). The two forms of a stream
// call share a row.
#pragma once

// clang-format off
#define CORRAL_PTSZ(HOOK, name, suffix, version, hook) \
  HOOK(name, suffix, version, hook) HOOK(name, suffix "_ptsz", version, hook)
#define CORRAL_PTDS(HOOK, name, suffix, version, hook) \
  HOOK(name, suffix, version, hook) HOOK(name, suffix "_ptds", version, hook)

#define CORRAL_ENTRY_POINTS(HOOK) \
  HOOK(cuGetProcAddress, "", 11030, door::get_proc_address_v1) \
  HOOK(cuGetProcAddress, "_v2", 12000, door::get_proc_address) \
  \
  HOOK(cuMemAlloc, "_v2", 3020, hooks::mem_alloc) \
  HOOK(cuMemAllocPitch, "_v2", 3020, hooks::mem_alloc_pitch) \
  HOOK(cuMemFree, "_v2", 3020, hooks::mem_free) \
  CORRAL_PTSZ(HOOK, cuMemFreeAsync, "", 11020, hooks::mem_free_async) \
  HOOK(cuMemAllocHost, "_v2", 3020, hooks::mem_alloc_host) \
  HOOK(cuMemHostAlloc, "", 2020, hooks::mem_host_alloc) \
  HOOK(cuMemFreeHost, "", 2000, hooks::mem_free_host) \
  \
  HOOK(cuMemGetInfo, "_v2", 3020, hooks::mem_get_info) \
  HOOK(cuDeviceTotalMem, "_v2", 3020, hooks::device_total_mem) \
  HOOK(cuMemGetAddressRange, "_v2", 3020, hooks::mem_get_address_range) \
  HOOK(cuPointerGetAttribute, "", 4000, hooks::pointer_get_attribute) \
  HOOK(cuPointerGetAttributes, "", 7000, hooks::pointer_get_attributes) \
  HOOK(cuPointerSetAttribute, "", 6000, hooks::pointer_set_attribute) \
  HOOK(cuMemHostGetDevicePointer, "_v2", 3020, hooks::mem_host_get_device_pointer) \
  HOOK(cuMemHostGetFlags, "", 2030, hooks::mem_host_get_flags) \
  HOOK(cuMemGetHandleForAddressRange, "", 11070, hooks::mem_get_handle_for_range) \
  HOOK(cuIpcGetMemHandle, "", 4010, hooks::ipc_get_mem_handle) \
  HOOK(cuIpcOpenMemHandle, "", 4010, hooks::ipc_open_mem_handle) \
  HOOK(cuIpcOpenMemHandle, "_v2", 11000, hooks::ipc_open_mem_handle) \
  HOOK(cuIpcCloseMemHandle, "", 4010, hooks::ipc_close_mem_handle) \
  \
  HOOK(cuEventCreate, "", 2000, hooks::event_create) \
  HOOK(cuEventDestroy, "_v2", 4000, hooks::event_destroy) \
  HOOK(cuMemAllocManaged, "", 6000, hooks::mem_alloc_managed) \
  CORRAL_PTSZ(HOOK, cuMemAllocAsync, "", 11020, hooks::mem_alloc_async) \
  CORRAL_PTSZ(HOOK, cuMemAllocFromPoolAsync, "", 11020, hooks::mem_alloc_from_pool) \
  HOOK(cuArrayCreate, "_v2", 3020, hooks::array_create) \
  HOOK(cuArray3DCreate, "_v2", 3020, hooks::array_3d_create) \
  HOOK(cuArrayDestroy, "", 2000, hooks::array_destroy) \
  HOOK(cuMipmappedArrayCreate, "", 5000, hooks::mipmapped_array_create) \
  HOOK(cuMipmappedArrayDestroy, "", 5000, hooks::mipmapped_array_destroy) \
  HOOK(cuMemCreate, "", 10020, hooks::mem_create) \
  HOOK(cuMemRelease, "", 10020, hooks::mem_release) \
  HOOK(cuMemRetainAllocationHandle, "", 11000, hooks::mem_retain) \
  HOOK(cuMemMap, "", 10020, hooks::mem_map) \
  HOOK(cuMemUnmap, "", 10020, hooks::mem_unmap) \
  HOOK(cuMemSetAccess, "", 10020, hooks::mem_set_access) \
  HOOK(cuMemGetAllocationPropertiesFromHandle, "", 10020, hooks::mem_properties) \
  HOOK(cuMemExportToShareableHandle, "", 10020, hooks::mem_export) \
  HOOK(cuMulticastBindMem, "", 12010, hooks::multicast_bind_handle) \
  HOOK(cuMulticastBindMem, "_v2", 13010, hooks::multicast_bind_handle) \
  HOOK(cuMulticastBindAddr, "", 12010, hooks::multicast_bind_address) \
  HOOK(cuMulticastBindAddr, "_v2", 13010, hooks::multicast_bind_address) \
  HOOK(cuMemPoolCreate, "", 11020, hooks::mem_pool_create) \
  HOOK(cuMemPoolDestroy, "", 11020, hooks::mem_pool_destroy) \
  HOOK(cuMemPoolSetAttribute, "", 11020, hooks::mem_pool_set_attribute) \
  HOOK(cuMemPoolGetAttribute, "", 11020, hooks::mem_pool_get_attribute) \
  HOOK(cuGraphCreate, "", 10000, hooks::graph_create) \
  HOOK(cuGraphClone, "", 10000, hooks::graph_create) \
  HOOK(cuGraphDestroy, "", 10000, hooks::graph_destroy) \
  \
  HOOK(cuMemAdvise, "", 8000, hooks::mem_advise) \
  HOOK(cuMemAdvise, "_v2", 12020, hooks::mem_advise) \
  CORRAL_PTSZ(HOOK, cuMemPrefetchAsync, "", 8000, hooks::mem_prefetch) \
  CORRAL_PTSZ(HOOK, cuMemPrefetchAsync, "_v2", 12020, hooks::mem_prefetch) \
  CORRAL_PTSZ(HOOK, cuMemPrefetchBatchAsync, "", 13000, hooks::mem_prefetch_batch) \
  CORRAL_PTSZ(HOOK, cuMemDiscardAndPrefetchBatchAsync, "", 13000, hooks::mem_prefetch_batch) \
  CORRAL_PTSZ(HOOK, cuStreamAttachMemAsync, "", 6000, hooks::stream_attach) \
  HOOK(cuMemRangeGetAttribute, "", 8000, hooks::mem_range_get_attribute) \
  HOOK(cuMemRangeGetAttributes, "", 8000, hooks::mem_range_get_attributes) \
  \
  HOOK(cuCtxGetCurrent, "", 4000, hooks::ctx_get_current) \
  HOOK(cuCtxSetCurrent, "", 4000, hooks::ctx_set_current) \
  HOOK(cuCtxPushCurrent, "_v2", 4000, hooks::ctx_push_current) \
  HOOK(cuCtxPopCurrent, "_v2", 4000, hooks::ctx_pop_current) \
  HOOK(cuCtxGetDevice, "", 2000, hooks::ctx_get_device) \
  HOOK(cuCtxGetDevice, "_v2", 13000, hooks::ctx_get_device_v2) \
  HOOK(cuCtxGetApiVersion, "", 3020, hooks::observe) \
  \
  HOOK(cuInit, "", 2000, hooks::init) \
  HOOK(cuDevicePrimaryCtxRetain, "", 7000, hooks::primary_retain) \
  HOOK(cuDevicePrimaryCtxRelease, "", 7000, hooks::primary_release) \
  HOOK(cuDevicePrimaryCtxRelease, "_v2", 11000, hooks::primary_release) \
  HOOK(cuDevicePrimaryCtxReset, "", 7000, hooks::primary_reset) \
  HOOK(cuDevicePrimaryCtxReset, "_v2", 11000, hooks::primary_reset) \
  HOOK(cuCtxCreate, "_v2", 3020, hooks::ctx_create) \
  HOOK(cuCtxCreate, "_v3", 11040, hooks::ctx_create) \
  HOOK(cuCtxCreate, "_v4", 12050, hooks::ctx_create) \
  HOOK(cuCtxDestroy, "", 2000, hooks::ctx_destroy) \
  HOOK(cuCtxDestroy, "_v2", 4000, hooks::ctx_destroy) \
  HOOK(cuCtxAttach, "", 2000, hooks::ctx_attach) \
  HOOK(cuCtxDetach, "", 2000, hooks::ctx_detach) \
  HOOK(cuGreenCtxCreate, "", 12040, hooks::green_ctx_create) \
  HOOK(cuGreenCtxDestroy, "", 12040, hooks::green_ctx_destroy) \
  HOOK(cuCtxEnablePeerAccess, "", 4000, hooks::enable_peer_access) \
  HOOK(cuCtxDisablePeerAccess, "", 4000, hooks::disable_peer_access) \
  CORRAL_PTDS(HOOK, cuMemcpyPeer, "", 4000, hooks::copy_between) \
  CORRAL_PTSZ(HOOK, cuMemcpyPeerAsync, "", 4000, hooks::copy_between) \
  \
  CORRAL_PTSZ(HOOK, cuStreamBeginCapture, "", 10000, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, cuStreamBeginCapture, "_v2", 10010, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, cuStreamBeginCaptureToGraph, "", 12030, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, cuStreamBeginRecaptureToGraph, "", 13030, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, cuStreamBeginCaptureToCig, "", 13010, hooks::begin_capture) \
  CORRAL_PTSZ(HOOK, cuStreamEndCaptureToCig, "", 13010, hooks::end_capture_to_cig) \
  CORRAL_PTSZ(HOOK, cuStreamEndCapture, "", 10000, hooks::end_capture) \
  HOOK(cuStreamDestroy, "_v2", 4000, hooks::stream_destroy) \
  \
  CORRAL_PTSZ(HOOK, cuLaunchKernel, "", 4000, hooks::work) \
  CORRAL_PTSZ(HOOK, cuLaunchKernelEx, "", 11060, hooks::work) \
  CORRAL_PTSZ(HOOK, cuLaunchCooperativeKernel, "", 9000, hooks::work) \
  CORRAL_PTSZ(HOOK, cuGraphLaunch, "", 10000, hooks::work) \
  HOOK(cuLaunch, "", 2000, hooks::work) \
  HOOK(cuLaunchGrid, "", 2000, hooks::work) \
  HOOK(cuLaunchGridAsync, "", 2000, hooks::work) \
  HOOK(cuLaunchCooperativeKernelMultiDevice, "", 9000, hooks::work) \
  CORRAL_PTSZ(HOOK, cuLaunchHostFunc, "", 10000, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuLaunchHostFunc, "_v2", 13010, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamAddCallback, "", 5000, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamWaitEvent, "", 3020, hooks::may_block) \
  HOOK(cuCtxWaitEvent, "", 12050, hooks::may_block) \
  HOOK(cuGreenCtxWaitEvent, "", 12040, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuWaitExternalSemaphoresAsync, "", 10000, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamWaitValue32, "", 8000, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamWaitValue32, "_v2", 11070, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamWaitValue64, "", 9000, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamWaitValue64, "_v2", 11070, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamBatchMemOp, "", 8000, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamBatchMemOp, "_v2", 11070, hooks::may_block) \
  CORRAL_PTSZ(HOOK, cuStreamWriteValue32, "", 8000, hooks::touch) \
  CORRAL_PTSZ(HOOK, cuStreamWriteValue32, "_v2", 11070, hooks::touch) \
  CORRAL_PTSZ(HOOK, cuStreamWriteValue64, "", 9000, hooks::touch) \
  CORRAL_PTSZ(HOOK, cuStreamWriteValue64, "_v2", 11070, hooks::touch) \
  CORRAL_PTSZ(HOOK, cuMemBatchDecompressAsync, "", 12060, hooks::touch) \
  \
  CORRAL_PTDS(HOOK, cuMemcpy, "", 4000, hooks::copy) \
  CORRAL_PTSZ(HOOK, cuMemcpyAsync, "", 4000, hooks::copy) \
  CORRAL_PTDS(HOOK, cuMemcpyHtoD, "_v2", 3020, hooks::copy) \
  CORRAL_PTSZ(HOOK, cuMemcpyHtoDAsync, "_v2", 3020, hooks::copy) \
  CORRAL_PTDS(HOOK, cuMemcpyDtoH, "_v2", 3020, hooks::copy) \
  CORRAL_PTSZ(HOOK, cuMemcpyDtoHAsync, "_v2", 3020, hooks::copy) \
  CORRAL_PTDS(HOOK, cuMemcpyDtoD, "_v2", 3020, hooks::copy) \
  CORRAL_PTSZ(HOOK, cuMemcpyDtoDAsync, "_v2", 3020, hooks::copy) \
  CORRAL_PTSZ(HOOK, cuMemcpyWithAttributesAsync, "", 13020, hooks::copy) \
  CORRAL_PTDS(HOOK, cuMemcpyDtoA, "_v2", 3020, hooks::copy_to_array) \
  CORRAL_PTDS(HOOK, cuMemcpyHtoA, "_v2", 3020, hooks::copy_to_array) \
  CORRAL_PTSZ(HOOK, cuMemcpyHtoAAsync, "_v2", 3020, hooks::copy_to_array) \
  CORRAL_PTDS(HOOK, cuMemcpyAtoD, "_v2", 3020, hooks::copy_from_array) \
  CORRAL_PTDS(HOOK, cuMemcpyAtoH, "_v2", 3020, hooks::copy_from_array) \
  CORRAL_PTSZ(HOOK, cuMemcpyAtoHAsync, "_v2", 3020, hooks::copy_from_array) \
  CORRAL_PTDS(HOOK, cuMemcpy2D, "_v2", 3020, hooks::copy_described) \
  CORRAL_PTDS(HOOK, cuMemcpy2DUnaligned, "_v2", 3020, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, cuMemcpy2DAsync, "_v2", 3020, hooks::copy_described) \
  CORRAL_PTDS(HOOK, cuMemcpy3D, "_v2", 3020, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, cuMemcpy3DAsync, "_v2", 3020, hooks::copy_described) \
  CORRAL_PTDS(HOOK, cuMemcpy3DPeer, "", 4000, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, cuMemcpy3DPeerAsync, "", 4000, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, cuMemcpy3DWithAttributesAsync, "", 13020, hooks::copy_described) \
  CORRAL_PTSZ(HOOK, cuMemcpyBatchAsync, "", 12080, hooks::copy_batch) \
  CORRAL_PTSZ(HOOK, cuMemcpyBatchAsync, "_v2", 13000, hooks::copy_batch) \
  CORRAL_PTSZ(HOOK, cuMemcpy3DBatchAsync, "", 12080, hooks::copy_batch_3d) \
  CORRAL_PTSZ(HOOK, cuMemcpy3DBatchAsync, "_v2", 13000, hooks::copy_batch_3d) \
  CORRAL_PTDS(HOOK, cuMemsetD8, "_v2", 3020, hooks::fill) \
  CORRAL_PTSZ(HOOK, cuMemsetD8Async, "", 3020, hooks::fill) \
  CORRAL_PTDS(HOOK, cuMemsetD16, "_v2", 3020, hooks::fill) \
  CORRAL_PTSZ(HOOK, cuMemsetD16Async, "", 3020, hooks::fill) \
  CORRAL_PTDS(HOOK, cuMemsetD32, "_v2", 3020, hooks::fill) \
  CORRAL_PTSZ(HOOK, cuMemsetD32Async, "", 3020, hooks::fill) \
  CORRAL_PTDS(HOOK, cuMemsetD2D8, "_v2", 3020, hooks::fill_2d) \
  CORRAL_PTSZ(HOOK, cuMemsetD2D8Async, "", 3020, hooks::fill_2d) \
  CORRAL_PTDS(HOOK, cuMemsetD2D16, "_v2", 3020, hooks::fill_2d) \
  CORRAL_PTSZ(HOOK, cuMemsetD2D16Async, "", 3020, hooks::fill_2d) \
  CORRAL_PTDS(HOOK, cuMemsetD2D32, "_v2", 3020, hooks::fill_2d) \
  CORRAL_PTSZ(HOOK, cuMemsetD2D32Async, "", 3020, hooks::fill_2d) \
  HOOK(cuGraphAddMemcpyNode, "", 10000, hooks::describe_node) \
  HOOK(cuGraphAddMemsetNode, "", 10000, hooks::describe_node) \
  HOOK(cuGraphMemcpyNodeSetParams, "", 10000, hooks::describe_node) \
  HOOK(cuGraphMemsetNodeSetParams, "", 10000, hooks::describe_node) \
  HOOK(cuGraphExecMemcpyNodeSetParams, "", 10020, hooks::describe_node) \
  HOOK(cuGraphExecMemsetNodeSetParams, "", 10020, hooks::describe_node) \
  HOOK(cuGraphAddNode, "_v2", 12030, hooks::describe_node) \
  HOOK(cuGraphNodeSetParams, "", 12020, hooks::describe_node) \
  HOOK(cuGraphExecNodeSetParams, "", 12020, hooks::describe_node) \
  HOOK(cuGraphAddNode, "", 12020, hooks::describe_node) \
  \
  HOOK(cuCtxSynchronize, "", 2000, hooks::synchronize) \
  HOOK(cuCtxSynchronize, "_v2", 13000, hooks::synchronize) \
  CORRAL_PTSZ(HOOK, cuStreamSynchronize, "", 2000, hooks::synchronize) \
  CORRAL_PTSZ(HOOK, cuStreamQuery, "", 2000, hooks::observe) \
  HOOK(cuEventSynchronize, "", 2000, hooks::synchronize) \
  HOOK(cuEventQuery, "", 2000, hooks::observe) \
  \
  HOOK(cuModuleLoad, "", 2000, hooks::load_code) \
  HOOK(cuModuleLoadData, "", 2000, hooks::load_code) \
  HOOK(cuModuleLoadDataEx, "", 2010, hooks::load_code) \
  HOOK(cuModuleLoadFatBinary, "", 2000, hooks::load_code) \
  HOOK(cuModuleUnload, "", 2000, hooks::unload_code) \
  HOOK(cuModuleGetFunction, "", 2000, hooks::find_code) \
  HOOK(cuModuleGetGlobal, "_v2", 3020, hooks::find_code) \
  HOOK(cuLibraryLoadData, "", 12000, hooks::load_code) \
  HOOK(cuLibraryLoadFromFile, "", 12000, hooks::load_code) \
  HOOK(cuLibraryUnload, "", 12000, hooks::unload_code) \
  HOOK(cuLibraryGetModule, "", 12000, hooks::find_code) \
  HOOK(cuLibraryGetGlobal, "", 12000, hooks::find_code) \
  HOOK(cuKernelGetFunction, "", 12000, hooks::find_code) \
  HOOK(cuLibraryGetKernel, "", 12000, hooks::find_code) \
  HOOK(cuFuncLoad, "", 12040, hooks::find_code) \
  HOOK(cuFuncGetAttribute, "", 2020, hooks::find_code) \
  HOOK(cuFuncSetAttribute, "", 9000, hooks::find_code) \
  HOOK(cuFuncSetCacheConfig, "", 3000, hooks::find_code) \
  HOOK(cuKernelGetAttribute, "", 12000, hooks::find_code) \
  HOOK(cuKernelSetAttribute, "", 12000, hooks::find_code) \
  HOOK(cuOccupancyMaxActiveBlocksPerMultiprocessor, "", 6050, hooks::find_code) \
  HOOK(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, "", 7000, hooks::find_code) \
  HOOK(cuOccupancyMaxPotentialBlockSize, "", 6050, hooks::find_code) \
  HOOK(cuOccupancyMaxPotentialBlockSizeWithFlags, "", 7000, hooks::find_code) \
  HOOK(cuOccupancyMaxActiveClusters, "", 11070, hooks::find_code) \
  HOOK(cuGraphInstantiate, "", 10000, hooks::graph_instantiate) \
  HOOK(cuGraphInstantiate, "_v2", 11000, hooks::graph_instantiate) \
  HOOK(cuGraphInstantiateWithFlags, "", 11040, hooks::graph_instantiate) \
  CORRAL_PTSZ(HOOK, cuGraphInstantiateWithParams, "", 12000, hooks::graph_instantiate) \
  CORRAL_PTSZ(HOOK, cuGraphUpload, "", 11010, hooks::graph_upload) \
  HOOK(cuGraphExecDestroy, "", 10000, hooks::graph_exec_destroy) \
  HOOK(cuCtxSetLimit, "", 3010, hooks::set_limit) \
  HOOK(cuStreamCreate, "", 2000, hooks::stream_create) \
  HOOK(cuStreamCreateWithPriority, "", 5050, hooks::stream_create) \
  \
  HOOK(cuMemHostRegister, "_v2", 6050, hooks::host_register) \
  HOOK(cuMemHostUnregister, "", 4000, hooks::host_unregister) \
  HOOK(cuTexObjectCreate, "", 5000, hooks::object_create<Kind::texture>) \
  HOOK(cuTexObjectDestroy, "", 5000, hooks::object_destroy<Kind::texture>) \
  HOOK(cuSurfObjectCreate, "", 5000, hooks::object_create<Kind::surface>) \
  HOOK(cuSurfObjectDestroy, "", 5000, hooks::object_destroy<Kind::surface>)
// clang-format on
