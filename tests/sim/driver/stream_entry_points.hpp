// The entry points that come in two forms, which differ in the stream that null stands for.
#pragma once

// X(name, version suffix, per-thread suffix, first version, parameters, call). In the call, `stream(handle)` puts the
// form's default stream in for null.
// clang-format off
#define SIM_MEMSETS(X, bits, Value) \
  X(cuMemsetD##bits, _v2, _ptds, 3020, (CUdeviceptr to, Value value, size_t count), \
    fill(on_device(to), value, sizeof value, count, 1, stream(nullptr), Timing::synchronous)) \
  X(cuMemsetD##bits##Async, , _ptsz, 3020, (CUdeviceptr to, Value value, size_t count, CUstream on), \
    fill(on_device(to), value, sizeof value, count, 1, stream(on), Timing::asynchronous)) \
  X(cuMemsetD2D##bits, _v2, _ptds, 3020, (CUdeviceptr to, size_t pitch, Value value, size_t width, size_t height), \
    fill(Rows{to, false, pitch}, value, sizeof value, width, height, stream(nullptr), Timing::synchronous)) \
  X(cuMemsetD2D##bits##Async, , _ptsz, 3020, \
    (CUdeviceptr to, size_t pitch, Value value, size_t width, size_t height, CUstream on), \
    fill(Rows{to, false, pitch}, value, sizeof value, width, height, stream(on), Timing::asynchronous))

#define SIM_STREAM_ENTRY_POINTS(X) \
  X(cuMemAllocAsync, , _ptsz, 11020, (CUdeviceptr* address, size_t bytes, CUstream on), \
    allocate_async(address, bytes, nullptr, stream(on))) \
  X(cuMemAllocFromPoolAsync, , _ptsz, 11020, (CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream on), \
    allocate_async(address, bytes, pool, stream(on))) \
  X(cuMemFreeAsync, , _ptsz, 11020, (CUdeviceptr address, CUstream on), free_async(address, stream(on))) \
  X(cuMemPrefetchAsync, _v2, _ptsz, 12020, (CUdeviceptr address, size_t bytes, CUmemLocation to, unsigned, CUstream on), \
    prefetch(address, bytes, device_at(to), stream(on))) \
  X(cuMemPrefetchBatchAsync, , _ptsz, 13000, \
    (CUdeviceptr* addresses, size_t* sizes, size_t count, CUmemLocation* to, size_t*, size_t, unsigned long long, \
     CUstream on), \
    prefetch_batch(addresses, sizes, count, device_at(*to), stream(on))) \
  X(cuStreamAttachMemAsync, , _ptsz, 6000, (CUstream on, CUdeviceptr address, size_t bytes, unsigned), \
    attach(address, bytes, stream(on))) \
  \
  X(cuMemcpy, , _ptds, 4000, (CUdeviceptr to, CUdeviceptr from, size_t bytes), \
    copy(anywhere(to), anywhere(from), bytes, 1, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpyAsync, , _ptsz, 4000, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream on), \
    copy(anywhere(to), anywhere(from), bytes, 1, stream(on), Timing::asynchronous)) \
  X(cuMemcpyHtoD, _v2, _ptds, 3020, (CUdeviceptr to, const void* from, size_t bytes), \
    copy(on_device(to), on_host(from), bytes, 1, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpyHtoDAsync, _v2, _ptsz, 3020, (CUdeviceptr to, const void* from, size_t bytes, CUstream on), \
    copy(on_device(to), on_host(from), bytes, 1, stream(on), Timing::asynchronous)) \
  X(cuMemcpyDtoH, _v2, _ptds, 3020, (void* to, CUdeviceptr from, size_t bytes), \
    copy(on_host(to), on_device(from), bytes, 1, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpyDtoHAsync, _v2, _ptsz, 3020, (void* to, CUdeviceptr from, size_t bytes, CUstream on), \
    copy(on_host(to), on_device(from), bytes, 1, stream(on), Timing::asynchronous)) \
  X(cuMemcpyDtoD, _v2, _ptds, 3020, (CUdeviceptr to, CUdeviceptr from, size_t bytes), \
    copy(on_device(to), on_device(from), bytes, 1, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpyDtoDAsync, _v2, _ptsz, 3020, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream on), \
    copy(on_device(to), on_device(from), bytes, 1, stream(on), Timing::asynchronous)) \
  X(cuMemcpyPeer, , _ptds, 4000, (CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t bytes), \
    copy(on_device(to), on_device(from), bytes, 1, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpyPeerAsync, , _ptsz, 4000, \
    (CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t bytes, CUstream on), \
    copy(on_device(to), on_device(from), bytes, 1, stream(on), Timing::asynchronous)) \
  X(cuMemcpy2D, _v2, _ptds, 3020, (const CUDA_MEMCPY2D* request), \
    copy_2d(request, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpy2DUnaligned, _v2, _ptds, 3020, (const CUDA_MEMCPY2D* request), \
    copy_2d(request, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpy2DAsync, _v2, _ptsz, 3020, (const CUDA_MEMCPY2D* request, CUstream on), \
    copy_2d(request, stream(on), Timing::asynchronous)) \
  X(cuMemcpy3D, _v2, _ptds, 3020, (const CUDA_MEMCPY3D* request), copy_3d(request, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpy3DAsync, _v2, _ptsz, 3020, (const CUDA_MEMCPY3D* request, CUstream on), \
    copy_3d(request, stream(on), Timing::asynchronous)) \
  X(cuMemcpy3DPeer, , _ptds, 4000, (const CUDA_MEMCPY3D* same_layout), \
    copy_3d(same_layout, stream(nullptr), Timing::synchronous)) \
  X(cuMemcpyBatchAsync, , _ptsz, 12080, \
    (CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, void*, size_t*, size_t, size_t* failed, \
     CUstream on), \
    copy_batch(to, from, sizes, count, failed, stream(on))) \
  X(cuMemcpyBatchAsync, _v2, _ptsz, 13000, \
    (CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, void*, size_t*, size_t, CUstream on), \
    copy_batch(to, from, sizes, count, nullptr, stream(on))) \
  X(cuMemcpy3DBatchAsync, _v2, _ptsz, 13000, \
    (size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, unsigned long long, CUstream on), \
    copy_batch_3d(copies, count, stream(on))) \
  X(cuMemcpyDtoA, _v2, _ptds, 3020, (CUarray, size_t, CUdeviceptr from, size_t bytes), \
    ((void)stream, check_bounds(on_device(from), bytes, 1))) \
  X(cuMemcpyAtoD, _v2, _ptds, 3020, (CUdeviceptr to, CUarray, size_t, size_t bytes), \
    ((void)stream, check_bounds(on_device(to), bytes, 1))) \
  SIM_MEMSETS(X, 8, unsigned char) SIM_MEMSETS(X, 16, unsigned short) SIM_MEMSETS(X, 32, unsigned) \
  \
  X(cuStreamSynchronize, , _ptsz, 2000, (CUstream on), synchronize_stream(stream(on))) \
  X(cuStreamQuery, , _ptsz, 2000, (CUstream on), query_stream(stream(on))) \
  X(cuStreamGetCtx, , _ptsz, 9020, (CUstream on, CUcontext* context), stream_context(stream(on), context)) \
  X(cuStreamGetCtx, _v2, _ptsz, 12050, (CUstream on, CUcontext* context, CUgreenCtx* green), \
    stream_contexts(stream(on), context, green)) \
  X(cuStreamWaitEvent, , _ptsz, 3020, (CUstream on, CUevent event, unsigned), wait_for_event(stream(on), event)) \
  X(cuEventRecord, , _ptsz, 2000, (CUevent event, CUstream on), record_event(event, stream(on))) \
  X(cuEventRecordWithFlags, , _ptsz, 11010, (CUevent event, CUstream on, unsigned), record_event(event, stream(on))) \
  \
  X(cuStreamBeginCapture, , _ptsz, 10000, (CUstream on), begin_capture(stream(on), CU_STREAM_CAPTURE_MODE_GLOBAL)) \
  X(cuStreamBeginCapture, _v2, _ptsz, 10010, (CUstream on, CUstreamCaptureMode mode), begin_capture(stream(on), mode)) \
  X(cuStreamBeginRecaptureToGraph, , _ptsz, 13030, (CUstream on, CUstreamCaptureMode mode, CUgraph, void*, void*), \
    begin_capture(stream(on), mode)) \
  X(cuStreamEndCapture, , _ptsz, 10000, (CUstream on, CUgraph* graph), end_capture(stream(on), graph)) \
  X(cuStreamIsCapturing, , _ptsz, 10000, (CUstream on, CUstreamCaptureStatus* status), \
    capture_status(stream(on), status)) \
  \
  X(cuStreamWriteValue32, _v2, _ptsz, 11070, (CUstream on, CUdeviceptr address, cuuint32_t value, unsigned), \
    write_value(stream(on), address, value)) \
  X(cuGraphLaunch, , _ptsz, 10000, (CUgraphExec graph, CUstream on), launch_graph(graph, stream(on))) \
  X(cuLaunchHostFunc, _v2, _ptsz, 13010, (CUstream on, CUhostFn function, void* argument, unsigned), \
    launch_callback(stream(on), function, argument)) \
  X(cuLaunchHostFunc, , _ptsz, 10000, (CUstream on, CUhostFn function, void* argument), \
    launch_callback(stream(on), function, argument)) \
  X(cuLaunchKernel, , _ptsz, 4000, \
    (CUfunction function, unsigned blocks, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared_bytes, \
     CUstream on, void** arguments, void**), \
    launch_kernel(function, blocks, shared_bytes, arguments, stream(on))) \
  X(cuLaunchKernelEx, , _ptsz, 11060, (const CUlaunchConfig* config, CUfunction function, void** arguments, void**), \
    config ? launch_kernel(function, config->gridDimX, config->sharedMemBytes, arguments, stream(config->hStream)) \
           : CUDA_ERROR_INVALID_VALUE)
// clang-format on
