// The runtime's calls that allocate, free, describe and share memory.

#include <bit>
#include <iterator>

#include "tests/sim/runtime/binding.hpp"

namespace cudart {
namespace {

/// Runs a driver call that gives a CUdeviceptr, for a caller that wants a pointer.
template <class Call>
CUresult into_pointer(void** pointer, Call call) {
  if (!pointer) return CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr address = address_of(*pointer);
  const CUresult result = call(&address);
  *pointer = reinterpret_cast<void*>(address);
  return result;
}

/// The same for an allocation: one of no bytes gives null, and never reaches the driver.
template <class Call>
CUresult allocate(void** pointer, bool empty, Call call) {
  if (pointer) *pointer = nullptr;
  return into_pointer(pointer, [&](CUdeviceptr* address) { return empty ? CUDA_SUCCESS : call(address); });
}

CUresult allocate_rows(void** pointer, size_t* pitch, size_t width, size_t rows) {
  if (!pitch) return CUDA_ERROR_INVALID_VALUE;
  *pitch = 0;
  return allocate(pointer, width == 0 || rows == 0,
                  [&](CUdeviceptr* address) { return driver().cuMemAllocPitch(address, pitch, width, rows, 4); });
}

CUresult allocate_array(cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags) {
  if (!format) return CUDA_ERROR_INVALID_VALUE;
  const unsigned channels = (format->x != 0) + (format->y != 0) + (format->z != 0) + (format->w != 0);
  const CUarray_format element = format->x == 8    ? CU_AD_FORMAT_UNSIGNED_INT8
                                 : format->x == 16 ? CU_AD_FORMAT_UNSIGNED_INT16
                                                   : CU_AD_FORMAT_UNSIGNED_INT32;
  const CUDA_ARRAY3D_DESCRIPTOR shape{extent.width, extent.height, extent.depth, element, channels, flags};
  return driver().cuArray3DCreate(reinterpret_cast<CUarray*>(array), &shape);
}

CUresult describe_pointer(cudaPointerAttributes& described, const void* pointer) {
  CUcontext context = nullptr;
  unsigned type = 0;
  unsigned managed = 0;
  described = {};
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_CONTEXT,        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                      CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER,
                                      CU_POINTER_ATTRIBUTE_IS_MANAGED,     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* results[] = {&context, &type, &described.devicePointer, &described.hostPointer, &managed, &described.device};
  const CUresult result =
      driver().cuPointerGetAttributes(std::size(attributes), attributes, results, address_of(pointer));
  described.type = managed ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  return result;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return bound_call([&] {
    return allocate(pointer, bytes == 0, [&](CUdeviceptr* address) { return driver().cuMemAlloc(address, bytes); });
  });
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return bound_call([&] { return allocate_rows(pointer, pitch, width, height); });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pitched, cudaExtent extent) {
  return bound_call([&] {
    if (!pitched) return CUDA_ERROR_INVALID_VALUE;
    pitched->xsize = extent.width;
    pitched->ysize = extent.height;
    return allocate_rows(&pitched->ptr, &pitched->pitch, extent.width, extent.height * extent.depth);
  });
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  return bound_call([&] {
    return allocate(pointer, bytes == 0,
                    [&](CUdeviceptr* address) { return driver().cuMemAllocManaged(address, bytes, flags); });
  });
}

cudaError_t cudaFree(void* pointer) {
  return bound_call([&] { return driver().cuMemFree(address_of(pointer)); });
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  return optimistic_call([&] {
    return into_pointer(pointer,
                        [&](CUdeviceptr* address) { return driver().cuMemAllocAsync(address, bytes, stream); });
  });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  return optimistic_call([&] {
    return into_pointer(
        pointer, [&](CUdeviceptr* address) { return driver().cuMemAllocFromPoolAsync(address, bytes, pool, stream); });
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return optimistic_call([&] { return driver().cuMemFreeAsync(address_of(pointer), stream); });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return unbound_call([&] { return driver().cuDeviceGetDefaultMemPool(pool, device); });
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return bound_call([&] { return driver().cuMemHostAlloc(pointer, bytes, 0); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return bound_call([&] { return driver().cuMemHostAlloc(pointer, bytes, flags); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return bound_call([&] { return driver().cuMemFreeHost(pointer); });
}

cudaError_t cudaHostGetDevicePointer(void** device_pointer, void* pointer, unsigned flags) {
  return bound_call([&] {
    return into_pointer(device_pointer, [&](CUdeviceptr* address) {
      return driver().cuMemHostGetDevicePointer(address, pointer, flags);
    });
  });
}

cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
  return bound_call([&] { return driver().cuMemHostGetFlags(flags, pointer); });
}

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height,
                            unsigned flags) {
  return bound_call([&] { return allocate_array(array, format, {width, height, 0}, flags); });
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent,
                              unsigned flags) {
  return bound_call([&] { return allocate_array(array, format, extent, flags); });
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return bound_call([&] { return array ? driver().cuArrayDestroy(reinterpret_cast<CUarray>(array)) : CUDA_SUCCESS; });
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return bound_call([&] { return driver().cuMemGetInfo(free_bytes, total_bytes); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return unbound_call([&] { return attributes ? describe_pointer(*attributes, pointer) : CUDA_ERROR_INVALID_VALUE; });
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return bound_call(
      [&] { return driver().cuIpcGetMemHandle(reinterpret_cast<CUipcMemHandle*>(handle), address_of(pointer)); });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return bound_call([&] {
    return into_pointer(pointer, [&](CUdeviceptr* address) {
      return driver().cuIpcOpenMemHandle(address, std::bit_cast<CUipcMemHandle>(handle), flags);
    });
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return bound_call([&] { return driver().cuIpcCloseMemHandle(address_of(pointer)); });
}

}  // extern "C"
}  // namespace cudart
