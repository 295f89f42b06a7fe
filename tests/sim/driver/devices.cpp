// What the driver says about devices and status codes, and its private table.

#include <cstdio>
#include <cstring>

#include "tests/sim/driver/calls.hpp"
#include "tests/sim/private_table.hpp"
#include "tests/sim/statuses.hpp"

namespace sim {
namespace {

int device_attribute(CUdevice_attribute attribute, int gpu) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return gpu_pci_bus(gpu);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return multiprocessor_count;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
      return allocation_alignment;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT:
      return 32;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return static_cast<int>(setting("CUDA_SIM_MEMORY_POOLS", 1));
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
      return is_integrated() ? 1 : 0;
    default:
      return 0;
  }
}

template <class Body>
auto under_lock(Body body) {
  decltype(body()) result{};
  enter([&] {
    result = body();
    return CUDA_SUCCESS;
  });
  return result;
}

std::size_t bytes_used_on(int gpu) {
  for (CUdevice device = 0; driver().has_device(device); ++device) {
    if (driver().gpus[device] == gpu)
      return driver().memory.used(device) + driver().memory.kept_alive(device) - neighbours_memory();
  }
  return 0;
}

constexpr PrivateTable private_table = {
    .primary_context = [](CUdevice device) { return under_lock([&] { return &driver().primary(device); }); },
    .is_active = [](CUcontext context) { return under_lock([&] { return context->active; }); },
    .attach = [](CUcontext context) { context->attached_to_runtime = true; },
    .current_is_attached = [] { return this_thread().current() && this_thread().current()->attached_to_runtime; },
    .used_bytes = [](int gpu) { return under_lock([&] { return bytes_used_on(gpu); }); },
};

CUresult describe_status(CUresult status, const char** result, const char* StatusText::*field) {
  const StatusText* text = status_text(status);
  const bool known = text && text->driver_name;
  const CUresult stored = answer(result, known ? text->*field : nullptr);
  return known ? stored : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult device_uuid(CUuuid* uuid, CUdevice device) {
  return enter_device(device, [&] {
    CUuuid value;
    std::memcpy(&value, gpu_uuid(driver().gpus[device]).data(), sizeof value);
    return answer(uuid, value);
  });
}

extern "C" {

CUresult cuGetExportTable(const void** table, const CUuuid* id) {
  if (!id || std::memcmp(id, &private_table_id, sizeof *id) != 0) return CUDA_ERROR_INVALID_VALUE;
  return answer(table, &private_table);
}

CUresult cuGetErrorName(CUresult status, const char** name) {
  return describe_status(status, name, &StatusText::driver_name);
}

CUresult cuGetErrorString(CUresult status, const char** description) {
  return describe_status(status, description, &StatusText::description);
}

CUresult cuDeviceGetCount(int* count) {
  return enter([&] { return answer(count, driver().gpus.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return enter_device(ordinal, [&] { return answer(device, ordinal); });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return enter_device(device, [&] {
    if (!name || length <= 0) return CUDA_ERROR_INVALID_VALUE;
    std::snprintf(name, length, "simulated GPU %d%s", driver().gpus[device],
                  setting("CUDA_SIM_MIG", 0) != 0 ? " MIG 1g.10gb" : "");
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) { return device_uuid(uuid, device); }

CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  return enter_device(device, [&] {
    if (!id || length <= 0) return CUDA_ERROR_INVALID_VALUE;
    std::snprintf(id, length, "0000:%02X:00.0", gpu_pci_bus(driver().gpus[device]));
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  return enter_device(device, [&] { return answer(bytes, driver().memory.capacity()); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return enter_device(device, [&] { return answer(value, device_attribute(attribute, driver().gpus[device])); });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return enter_device(
      device, [&] { return driver().has_device(peer) ? answer(can, device != peer) : CUDA_ERROR_INVALID_DEVICE; });
}

}  // extern "C"
}  // namespace sim
