// The entry points that come in two forms, which differ in the stream that null stands for.
#pragma once

// X(name, version suffix, per-thread suffix, first version, parameters, call). In the call, `stream(handle)` puts the
// form's default stream in for null.
// clang-format off
#define SIM_STREAM_ENTRY_POINTS(X) \
  X(cuMemAllocAsync, , _ptsz, 11020, (CUdeviceptr* address, size_t bytes, CUstream on), \
    allocate_async(address, bytes, stream(on))) \
  X(cuMemAllocFromPoolAsync, , _ptsz, 11020, (CUdeviceptr* address, size_t bytes, CUmemoryPool, CUstream on), \
    allocate_async(address, bytes, stream(on))) \
  X(cuMemFreeAsync, , _ptsz, 11020, (CUdeviceptr address, CUstream on), free_async(address, stream(on))) \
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
  X(cuMemsetD8, _v2, _ptds, 3020, (CUdeviceptr to, unsigned char value, size_t bytes), \
    fill(on_device(to), value, bytes, 1, stream(nullptr), Timing::synchronous)) \
  X(cuMemsetD8Async, , _ptsz, 3020, (CUdeviceptr to, unsigned char value, size_t bytes, CUstream on), \
    fill(on_device(to), value, bytes, 1, stream(on), Timing::asynchronous)) \
  X(cuMemsetD2D8, _v2, _ptds, 3020, (CUdeviceptr to, size_t pitch, unsigned char value, size_t width, size_t height), \
    fill(Rows{to, false, pitch}, value, width, height, stream(nullptr), Timing::synchronous)) \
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
  X(cuStreamEndCapture, , _ptsz, 10000, (CUstream on, CUgraph* graph), end_capture(stream(on), graph)) \
  X(cuStreamIsCapturing, , _ptsz, 10000, (CUstream on, CUstreamCaptureStatus* status), \
    capture_status(stream(on), status)) \
  \
  X(cuGraphLaunch, , _ptsz, 10000, (CUgraphExec graph, CUstream on), launch_graph(graph, stream(on))) \
  X(cuLaunchHostFunc, , _ptsz, 10000, (CUstream on, CUhostFn function, void* argument), \
    launch_callback(stream(on), function, argument)) \
  X(cuLaunchKernel, , _ptsz, 4000, \
    (CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared_bytes, \
     CUstream on, void** arguments, void**), \
    launch_kernel(function, shared_bytes, arguments, stream(on))) \
  X(cuLaunchKernelEx, , _ptsz, 11060, (const CUlaunchConfig* config, CUfunction function, void** arguments, void**), \
    config ? launch_kernel(function, config->sharedMemBytes, arguments, stream(config->hStream)) \
           : CUDA_ERROR_INVALID_VALUE)
// clang-format on
