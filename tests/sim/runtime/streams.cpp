// The runtime's streams, events, launches and graphs.

#include "tests/sim/runtime/binding.hpp"

namespace cudart {

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return bound_call([&] { return driver().cuStreamCreate(stream, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return bound_call([&] { return driver().cuStreamCreate(stream, flags); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return bound_call([&] { return driver().cuStreamDestroy(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return bound_call([&] { return driver().cuStreamSynchronize(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return bound_call([&] { return driver().cuStreamQuery(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return bound_call([&] { return driver().cuStreamWaitEvent(stream, event, flags); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return bound_call([&] { return driver().cuEventCreate(event, 0); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return bound_call([&] { return driver().cuEventCreate(event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return bound_call([&] { return driver().cuEventDestroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return bound_call([&] { return driver().cuEventRecord(event, stream); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return unbound_call([&] { return driver().cuEventQuery(event); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return bound_call([&] { return driver().cuEventSynchronize(event); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return bound_call([&] { return driver().cuEventElapsedTime(milliseconds, start, end); });
}

cudaError_t cudaLaunchKernel(const void*, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  return unbound_call([&]() -> Status {
    CUfunction kernel = any_kernel(shared_bytes == sim::effect_follows);
    if (const Status error = bind()) return error;
    return driver().cuLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes, stream,
                                   arguments, nullptr);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return bound_call([&] { return driver().cuLaunchHostFunc(stream, function, argument); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return bound_call([&] { return driver().cuStreamBeginCapture(stream, static_cast<CUstreamCaptureMode>(mode)); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return bound_call([&] { return driver().cuStreamEndCapture(stream, graph); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return bound_call([&] {
    if (!status) return CUDA_ERROR_INVALID_VALUE;
    CUstreamCaptureStatus found{};
    const CUresult result = driver().cuStreamIsCapturing(stream, &found);
    *status = static_cast<cudaStreamCaptureStatus>(found);
    return result;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return bound_call([&] {
    if (!mode) return CUDA_ERROR_INVALID_VALUE;
    auto exchanged = static_cast<CUstreamCaptureMode>(*mode);
    const CUresult result = driver().cuThreadExchangeStreamCaptureMode(&exchanged);
    *mode = static_cast<cudaStreamCaptureMode>(exchanged);
    return result;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return bound_call([&] { return driver().cuGraphInstantiateWithFlags(executable, graph, flags); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return bound_call([&] { return driver().cuGraphLaunch(executable, stream); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return bound_call([&] { return driver().cuGraphExecDestroy(executable); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return bound_call([&] { return driver().cuGraphDestroy(graph); });
}

}  // extern "C"
}  // namespace cudart
