// The runtime's copies and memsets.

#include "tests/sim/runtime/binding.hpp"

namespace cudart {
namespace {

Status copy_now(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return driver().cuMemcpyHtoD(address_of(to), from, bytes);
    case cudaMemcpyDeviceToHost:
      return driver().cuMemcpyDtoH(to, address_of(from), bytes);
    case cudaMemcpyDeviceToDevice:
      return driver().cuMemcpyDtoD(address_of(to), address_of(from), bytes);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
      return driver().cuMemcpy(address_of(to), address_of(from), bytes);
  }
  return cudaErrorInvalidMemcpyDirection;
}

Status copy_on_stream(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return driver().cuMemcpyHtoDAsync(address_of(to), from, bytes, stream);
    case cudaMemcpyDeviceToHost:
      return driver().cuMemcpyDtoHAsync(to, address_of(from), bytes, stream);
    case cudaMemcpyDeviceToDevice:
      return driver().cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, stream);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
      return driver().cuMemcpyAsync(address_of(to), address_of(from), bytes, stream);
  }
  return cudaErrorInvalidMemcpyDirection;
}

template <class Call>
Status copy_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                 Call call) {
  if (height > 1 && (width > to_pitch || width > from_pitch)) return cudaErrorInvalidPitchValue;
  const CUDA_MEMCPY2D request{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                              .srcDevice = address_of(from),
                              .srcPitch = from_pitch,
                              .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                              .dstDevice = address_of(to),
                              .dstPitch = to_pitch,
                              .WidthInBytes = width,
                              .Height = height};
  return call(&request);
}

template <class Call>
Status between_devices(int to_device, int from_device, Call call) {
  CUcontext to = nullptr;
  CUcontext from = nullptr;
  if (const Status error = peer_context(to_device, to)) return error;
  if (const Status error = peer_context(from_device, from)) return error;
  return call(to, from);
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return bound_call([&] { return copy_now(to, from, bytes, kind); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return bound_call([&] { return copy_on_stream(to, from, bytes, kind, stream); });
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind) {
  return bound_call(
      [&] { return copy_rows(to, to_pitch, from, from_pitch, width, height, driver().cuMemcpy2DUnaligned); });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind, cudaStream_t stream) {
  return bound_call([&] {
    return copy_rows(to, to_pitch, from, from_pitch, width, height,
                     [&](const CUDA_MEMCPY2D* request) { return driver().cuMemcpy2DAsync(request, stream); });
  });
}

cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t bytes) {
  return bound_call([&] {
    return between_devices(to_device, from_device, [&](CUcontext to_context, CUcontext from_context) {
      return driver().cuMemcpyPeer(address_of(to), to_context, address_of(from), from_context, bytes);
    });
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                                cudaStream_t stream) {
  return bound_call([&] {
    return between_devices(to_device, from_device, [&](CUcontext to_context, CUcontext from_context) {
      return driver().cuMemcpyPeerAsync(address_of(to), to_context, address_of(from), from_context, bytes, stream);
    });
  });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return bound_call([&] { return driver().cuMemsetD8(address_of(to), value, bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return bound_call([&] { return driver().cuMemsetD8Async(address_of(to), value, bytes, stream); });
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return bound_call([&] { return driver().cuMemsetD2D8(address_of(to), pitch, value, width, height); });
}

}  // extern "C"
}  // namespace cudart
