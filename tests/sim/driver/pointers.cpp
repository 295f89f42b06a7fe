// What the driver says about an address: its range and its attributes.

#include <cstring>
#include <optional>

#include "tests/sim/driver/state.hpp"

namespace sim {
namespace {

/// An attribute's value, and how many bytes of it the driver writes.
struct AttributeValue {
  std::uint64_t value;
  std::size_t size;

  void store(void* result) const { std::memcpy(result, &value, size); }
};

AttributeValue narrow(std::uint32_t value) { return {value, sizeof value}; }
AttributeValue wide(std::uint64_t value) { return {value, sizeof value}; }

std::optional<AttributeValue> attribute_of(const Allocation& allocation, CUpointer_attribute attribute,
                                           CUdeviceptr address) {
  const MemoryKind kind = allocation.kind();
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return wide(kind == MemoryKind::stream_ordered || kind == MemoryKind::mapped ? 0
                                                                                   : address_of(&allocation.context()));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return narrow(allocation.is_pinned() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return wide(this_thread().current() ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return wide(allocation.is_pinned() || allocation.is_managed() ? address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return narrow(allocation.sync_memops);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return wide(allocation.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return narrow(allocation.is_managed());
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return narrow(allocation.context().device);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
      return narrow(kind == MemoryKind::device);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
      return narrow(kind == MemoryKind::device || (kind == MemoryKind::mapped && !allocation.is_pinned()));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return wide(allocation.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return wide(allocation.size);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return narrow(1);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return wide(0);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return narrow(
          kind == MemoryKind::mapped && !this_thread().current() ? 0 : CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return wide(kind == MemoryKind::stream_ordered ? address_of(&driver().primary(allocation.context().device)) : 0);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return wide(allocation.mapping->size);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return wide(allocation.mapping->base);
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return wide(allocation.mapping->id);
    default:
      return std::nullopt;
  }
}

/// What cuPointerGetAttributes gives for an address outside every allocation.
std::optional<AttributeValue> attribute_of_nothing(CUpointer_attribute attribute, CUdeviceptr address) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return wide(address);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return narrow(CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return AttributeValue{0, 0};
    default:
      Mapping mapping{0, 0, &driver().primary(0)};
      const auto usual = attribute_of({0, 0, &mapping}, attribute, 0);
      return usual ? std::optional(AttributeValue{0, usual->size}) : std::nullopt;
  }
}

template <class Body>
CUresult enter_pinned(void* pointer, Body body) {
  return enter_context([&](const Context&) {
    const Allocation* allocation = driver().memory.containing(address_of(pointer));
    return allocation && allocation->is_pinned() ? body(*allocation) : CUDA_ERROR_INVALID_VALUE;
  });
}

}  // namespace

extern "C" {

CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  if (base) *base = 0;
  if (size) *size = 0;
  return enter_context([&](const Context&) {
    const Allocation* allocation = driver().memory.containing(address);
    if (!allocation) return CUDA_ERROR_NOT_FOUND;
    if (base) *base = allocation->base;
    if (size) *size = allocation->size;
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttribute(void* result, CUpointer_attribute attribute, CUdeviceptr address) {
  return enter([&] {
    const Allocation* allocation = driver().memory.containing(address);
    const auto found = allocation && result ? attribute_of(*allocation, attribute, address) : std::nullopt;
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    found->store(result);
    if (found->value == 0 && attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) return CUDA_ERROR_INVALID_VALUE;
    if (found->value == 0 && attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) return CUDA_ERROR_INVALID_CONTEXT;
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** results, CUdeviceptr address) {
  return enter([&] {
    if (count == 0 || !attributes || !results) return CUDA_ERROR_INVALID_VALUE;
    const Allocation* allocation = driver().memory.containing(address);
    for (unsigned index = 0; index < count; ++index) {
      const auto found = allocation ? attribute_of(*allocation, attributes[index], address)
                                    : attribute_of_nothing(attributes[index], address);
      if (!found || !results[index]) return CUDA_ERROR_INVALID_VALUE;
      found->store(results[index]);
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return enter([&] {
    Allocation* allocation = driver().memory.containing(address);
    if (!allocation || !value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_ERROR_INVALID_VALUE;
    if (allocation->kind() == MemoryKind::mapped) return CUDA_ERROR_NOT_SUPPORTED;
    allocation->sync_memops = *static_cast<const unsigned*>(value) != 0;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return enter_pinned(pointer, [&](const Allocation& allocation) {
    return answer(address, allocation.kind() == MemoryKind::pinned ? address_of(pointer) : allocation.base);
  });
}

CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return enter_pinned(pointer, [&](const Allocation& allocation) { return answer(flags, allocation.host_flags); });
}

}  // extern "C"
}  // namespace sim
