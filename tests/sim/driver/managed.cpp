// Advice and prefetches of managed memory. They move nothing, and are only remembered.

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

constexpr std::size_t host_page = 4096;

/// Calls `visit` on the advice of each page in the range.
template <class Visit>
CUresult for_pages(CUdeviceptr address, std::size_t bytes, Visit visit) {
  Allocation* allocation = driver().memory.containing(address);
  if (!allocation || allocation->kind() != MemoryKind::managed || bytes == 0 ||
      bytes > allocation->base + allocation->size - address)
    return CUDA_ERROR_INVALID_VALUE;
  for (CUdeviceptr page = address - address % host_page; page < address + bytes; page += host_page)
    visit(allocation->advice[page]);
  return CUDA_SUCCESS;
}

int attribute_of(const Advice& page, CUmem_range_attribute attribute) {
  switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY:
      return page.read_mostly ? 1 : 0;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION:
      return page.preferred;
    case CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY:
      return page.accessed_by;
    default:
      return page.prefetched_to;
  }
}

}  // namespace

CUdevice device_at(CUmemLocation location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

CUresult advise(CUdeviceptr address, std::size_t bytes, CUmem_advise advice, CUdevice device) {
  return enter([&] {
    return for_pages(address, bytes, [&](Advice& page) {
      if (advice <= CU_MEM_ADVISE_UNSET_READ_MOSTLY) page.read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
      if (advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION) page.preferred = device;
      if (advice == CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION) page.preferred = CU_DEVICE_INVALID;
      if (advice == CU_MEM_ADVISE_SET_ACCESSED_BY) page.accessed_by = device;
      if (advice == CU_MEM_ADVISE_UNSET_ACCESSED_BY && page.accessed_by == device) page.accessed_by = CU_DEVICE_INVALID;
    });
  });
}

CUresult prefetch(CUdeviceptr address, std::size_t bytes, CUdevice device, CUstream handle) {
  return enter_stream(handle, [&](const Stream&) {
    return for_pages(address, bytes, [&](Advice& page) { page.prefetched_to = device; });
  });
}

CUresult prefetch_batch(const CUdeviceptr* addresses, const std::size_t* sizes, std::size_t count, CUdevice device,
                        CUstream handle) {
  for (std::size_t index = 0; index < count; ++index) {
    if (const CUresult error = prefetch(addresses[index], sizes[index], device, handle)) return error;
  }
  return CUDA_SUCCESS;
}

CUresult attach(CUdeviceptr address, std::size_t bytes, CUstream handle) {
  return enter_stream(handle, [&](const Stream&) {
    const Allocation* allocation = driver().memory.starting_at(address);
    const bool whole =
        allocation && allocation->kind() == MemoryKind::managed && (bytes == 0 || bytes == allocation->size);
    return whole ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

/// Where the pages disagree, the answer is as for pages that were told nothing.
extern "C" CUresult cuMemRangeGetAttribute(void* value, std::size_t /*room*/, CUmem_range_attribute attribute,
                                           CUdeviceptr address, std::size_t bytes) {
  return enter([&] {
    std::set<int> found;
    if (const CUresult error =
            for_pages(address, bytes, [&](const Advice& page) { found.insert(attribute_of(page, attribute)); }))
      return error;
    return answer(static_cast<int*>(value), found.size() == 1 ? *found.begin() : attribute_of({}, attribute));
  });
}

}  // namespace sim
