// The runtime's calls about devices, errors and versions.

#include <utility>

#include "tests/sim/runtime/binding.hpp"
#include "tests/sim/statuses.hpp"

namespace cudart {
namespace {

constexpr const char* unknown_error = "unrecognized error code";

Status describe_device(cudaDeviceProp& properties, int device) {
  properties = {};
  if (const Status error = driver().cuDeviceGetName(properties.name, sizeof properties.name, device)) return error;
  driver().cuDeviceGetUuid(&properties.uuid, device);
  driver().cuDeviceTotalMem(&properties.totalGlobalMem, device);
  const std::pair<int*, CUdevice_attribute> fields[] = {
      {&properties.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {&properties.multiProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {&properties.maxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
      {&properties.warpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE},
      {&properties.pciBusID, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID},
      {&properties.unifiedAddressing, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING},
      {&properties.canMapHostMemory, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY},
      {&properties.managedMemory, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY},
  };
  for (const auto& [field, attribute] : fields) driver().cuDeviceGetAttribute(field, attribute, device);
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return last_error(); }

const char* cudaGetErrorName(cudaError_t error) {
  const sim::StatusText* text = sim::status_text(error);
  return text ? text->runtime_name : unknown_error;
}

const char* cudaGetErrorString(cudaError_t error) {
  const sim::StatusText* text = sim::status_text(error);
  return text ? text->description : unknown_error;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  if (!version) return cudaErrorInvalidValue;
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  return unbound_call([&] { return driver().cuDriverGetVersion(version); });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags, cudaDriverEntryPointQueryResult* status) {
  return unbound_call([&] {
    CUdriverProcAddressQueryResult outcome{};
    const CUresult result = driver().cuGetProcAddress(name, function, static_cast<int>(version), flags, &outcome);
    if (status) *status = static_cast<cudaDriverEntryPointQueryResult>(outcome);
    return result;
  });
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (!count) return cudaErrorInvalidValue;
  *count = 0;
  return unbound_call([&] {
    *count = driver().device_count;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return unbound_call(
      [&] { return properties ? describe_device(*properties, device) : Status{cudaErrorInvalidValue}; });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return unbound_call(
      [&] { return driver().cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device); });
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  return unbound_call([&] { return driver().cuDeviceGetPCIBusId(id, length, device); });
}

cudaError_t cudaSetDevice(int device) {
  return unbound_call([&] { return choose(device); });
}

cudaError_t cudaInitDevice(int device, unsigned, unsigned) {
  return unbound_call([&] { return prepare(device); });
}

cudaError_t cudaGetDevice(int* device) {
  return unbound_call([&] {
    if (!device) return CUDA_ERROR_INVALID_VALUE;
    *device = 0;
    const CUresult result = driver().cuCtxGetDevice(device);
    return result == CUDA_ERROR_INVALID_CONTEXT ? CUDA_SUCCESS : result;
  });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return bound_call([&] {
    CUdevice device = 0;
    if (const CUresult error = driver().cuCtxGetDevice(&device)) return error;
    return driver().cuDevicePrimaryCtxSetFlags(device, flags & ~cudaDeviceMapHost);
  });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return unbound_call([&] {
    CUcontext context = nullptr;
    int active = 0;
    if (const CUresult error = driver().cuCtxGetCurrent(&context)) return error;
    const CUresult result =
        context ? driver().cuCtxGetFlags(flags) : driver().cuDevicePrimaryCtxGetState(0, flags, &active);
    if (result == CUDA_SUCCESS) *flags |= cudaDeviceMapHost;
    return result;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return bound_call([] {
    return driver().cuCtxSynchronize_v2 ? driver().cuCtxSynchronize_v2(nullptr) : driver().cuCtxSynchronize();
  });
}

cudaError_t cudaDeviceReset() { return unbound_call(reset); }

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return unbound_call([&] { return driver().cuDeviceCanAccessPeer(can, device, peer); });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return bound_call([&]() -> Status {
    CUcontext context = nullptr;
    if (const Status error = peer_context(peer, context)) return error;
    return driver().cuCtxEnablePeerAccess(context, flags);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return bound_call([&]() -> Status {
    CUcontext context = nullptr;
    if (const Status error = peer_context(peer, context)) return error;
    return driver().cuCtxDisablePeerAccess(context);
  });
}

}  // extern "C"
}  // namespace cudart
