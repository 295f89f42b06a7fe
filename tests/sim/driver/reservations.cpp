// The calls that take device memory without giving an address: arrays, modules and cuMemCreate.

#include <algorithm>

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

constexpr std::size_t module_cost = 2 * page_size;

template <class Handle>
CUresult reserve(Handle* handle, const Context* context, CUdevice device, std::size_t bytes) {
  if (!handle || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > driver().memory.capacity()) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::size_t rounded = round_up(bytes, page_size);
  if (!driver().memory.charge(device, rounded)) return CUDA_ERROR_OUT_OF_MEMORY;
  return answer(handle, reinterpret_cast<Handle>(driver().reservations.add({context, device, rounded})));
}

CUresult cancel_reservation(const void* handle, CUresult if_unknown) {
  return enter([&] { return give_back(handle) ? CUDA_SUCCESS : if_unknown; });
}

std::size_t channel_size(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    default:
      return 4;
  }
}

CUresult create_array(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  return enter_context([&](const Context& context) {
    if (const CUresult error = refuse_if_unsafe()) return error;
    const std::size_t elements =
        shape.Width * std::max<std::size_t>(shape.Height, 1) * std::max<std::size_t>(shape.Depth, 1);
    return reserve(array, context.owner, context.device, elements * shape.NumChannels * channel_size(shape.Format));
  });
}

CUresult create_on_host(CUmemGenericAllocationHandle* handle, std::size_t bytes, CUmemLocationType type) {
  return enter([&] {
    if (setting("CUDA_SIM_HOST_PAGES", 1) == 0 || (type == CU_MEM_LOCATION_TYPE_HOST && driver_version() < 13000))
      return CUDA_ERROR_INVALID_VALUE;
    return answer(handle, address_of(driver().reservations.add({.device = 0, .bytes = bytes, .on_host = true})));
  });
}

}  // namespace

const Reservation* take_for_driver(const Context& context, std::size_t bytes) {
  const Reservation* reservation = nullptr;
  reserve(&reservation, context.owner, context.device, bytes);
  return reservation;
}

bool give_back(const void* handle) {
  Reservation* reservation = driver().reservations.find(handle);
  if (!reservation || --reservation->references > 0) return reservation != nullptr;
  if (!reservation->on_host) driver().memory.refund(reservation->device, reservation->bytes);
  discard_contents(*reservation);
  return driver().reservations.remove(handle);
}

extern "C" {

CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (!shape) return CUDA_ERROR_INVALID_VALUE;
  return create_array(array, {shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0});
}

CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return shape ? create_array(array, *shape) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuArrayDestroy(CUarray array) { return cancel_reservation(array, CUDA_ERROR_INVALID_HANDLE); }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return enter_context([&](const Context& context) {
    return image ? reserve(module, context.owner, context.device, module_cost) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return enter([&] {
    if (!driver().reservations.find(module)) return CUDA_ERROR_INVALID_HANDLE;
    return answer(function, reinterpret_cast<CUfunction>(code_named(name, module, false)));
  });
}

CUresult cuModuleUnload(CUmodule module) { return cancel_reservation(module, CUDA_ERROR_INVALID_HANDLE); }

CUresult cuMemGetAllocationGranularity(std::size_t* granularity, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return enter([&] { return answer(granularity, page_size); });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t bytes, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  if (!properties || flags != 0 || bytes % page_size != 0) return CUDA_ERROR_INVALID_VALUE;
  if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
    return create_on_host(handle, bytes, properties->location.type);
  const CUdevice device = properties->location.id;
  return enter_device(device, [&] { return reserve(handle, nullptr, device, bytes); });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return cancel_reservation(reinterpret_cast<const void*>(handle), CUDA_ERROR_INVALID_VALUE);
}

}  // extern "C"
}  // namespace sim
