// The calls that take device memory without giving an address: arrays, modules, and cuMemCreate with the
// ranges that it is mapped to. Contents belong to a range, which is usable whether anything is mapped there or not.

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

CUresult check_range(CUdeviceptr address, std::size_t bytes) {
  return enter([&] {
    const Allocation* range = driver().memory.containing(address);
    const bool reserved =
        range && range->kind() == MemoryKind::reserved_range && driver().memory.is_mapped(address, bytes);
    return reserved ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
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
  driver().memory.refund(reservation->device, reservation->bytes);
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

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return enter([&] {
    if (!driver().reservations.find(module)) return CUDA_ERROR_INVALID_HANDLE;
    return answer(function, reinterpret_cast<CUfunction>(module));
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
  const CUdevice device = properties->location.id;
  return enter_device(device, [&] { return reserve(handle, nullptr, device, bytes); });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return cancel_reservation(reinterpret_cast<const void*>(handle), CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t bytes, std::size_t, CUdeviceptr, unsigned long long) {
  return enter_context([&](const Context& context) {
    if (!address || bytes == 0 || bytes % page_size != 0) return CUDA_ERROR_INVALID_VALUE;
    const Allocation* range = driver().memory.allocate(*context.owner, MemoryKind::reserved_range, bytes);
    return range ? answer(address, range->base) : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t bytes) {
  return enter([&] {
    const Allocation* range = driver().memory.starting_at(address);
    if (!range || range->kind() != MemoryKind::reserved_range || range->size != bytes) return CUDA_ERROR_INVALID_VALUE;
    driver().memory.release(*range);
    return CUDA_SUCCESS;
  });
}

[[gnu::visibility("hidden"), gnu::used]] CUresult sim_map(CUdeviceptr address, std::size_t bytes, std::size_t,
                                                          CUmemGenericAllocationHandle handle, unsigned long long) {
  if (const CUresult error = check_range(address, bytes)) return error;
  return enter([&] {
    Reservation* reservation = driver().reservations.find(reinterpret_cast<const void*>(handle));
    if (!reservation || !driver().mapped.emplace(address, reservation).second) return CUDA_ERROR_INVALID_VALUE;
    ++reservation->references;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return enter([&] {
    const auto mapping = driver().mapped.find(address_of(address));
    if (mapping == driver().mapped.end()) return CUDA_ERROR_INVALID_VALUE;
    ++driver().reservations.find(mapping->second)->references;
    return answer(handle, address_of(mapping->second));
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t bytes, const CUmemAccessDesc*, std::size_t) {
  return check_range(address, bytes);
}

[[gnu::visibility("hidden"), gnu::used]] CUresult sim_unmap(CUdeviceptr address, std::size_t bytes) {
  if (const CUresult error = check_range(address, bytes)) return error;
  return enter([&] {
    std::erase_if(driver().mapped,
                  [&](const auto& entry) { return entry.first - address < bytes && give_back(entry.second); });
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace sim
