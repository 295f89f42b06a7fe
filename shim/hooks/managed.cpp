#include "shim/hooks/managed.hpp"

namespace corral::hooks {
namespace {

/// Calls `visit(backing, start)` if the pointer is in a pooled managed block.
void with_managed(const CallBase& call, Address pointer, auto visit) {
  const AddressMap::Found found = call.process.addresses.find(pointer);
  if (found.ownership == pool::Ownership::block && found.heap->kind == Kind::managed)
    visit(static_cast<ManagedBacking&>(*found.heap->backing), found.start);
}

void hide_stale_prefetch(const CallBase& call, Address pointer, Bytes size, CUmem_range_attribute attribute,
                         void* value) {
  const bool of_type = attribute == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE;
  if (!of_type && attribute != CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION &&
      attribute != CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID)
    return;
  with_managed(call, pointer, [&](const ManagedBacking& backing, Address block) {
    if (backing.has_stale_prefetch(block, pointer, size))
      *static_cast<int*>(value) = of_type ? CU_MEM_LOCATION_TYPE_INVALID : CU_DEVICE_INVALID;
  });
}

}  // namespace

Address managed_pointer(const CallBase& call, Address pointer) {
  const AddressMap::Found found = call.process.addresses.find(pointer);
  return found.ownership == pool::Ownership::invalid && found.heap->kind == Kind::managed ? nowhere : pointer;
}

void note_change(const CallBase& call, Address pointer, ManagedBacking::Change change) {
  with_managed(call, pointer, [&](ManagedBacking& backing, Address block) { backing.note_change(block, change); });
}

void note_prefetch(const CallBase& call, Address pointer, Bytes size) {
  with_managed(call, pointer,
               [&](ManagedBacking& backing, Address block) { backing.note_prefetch(block, pointer, size); });
}

CUresult stream_attach(Call<CUstream, CUdeviceptr, size_t, unsigned>& call, CUstream stream, CUdeviceptr pointer,
                       size_t size, unsigned flags) {
  note_change(call, pointer, ManagedBacking::attached);
  return call.real(stream, managed_pointer(call, pointer), size, flags);
}

CUresult mem_range_get_attribute(Call<void*, size_t, CUmem_range_attribute, CUdeviceptr, size_t>& call, void* value,
                                 size_t room, CUmem_range_attribute attribute, CUdeviceptr pointer, size_t size) {
  if (call.real(value, room, attribute, managed_pointer(call, pointer), size) == CUDA_SUCCESS)
    hide_stale_prefetch(call, pointer, size, attribute, value);
  return call.outcome;
}

CUresult mem_range_get_attributes(Call<void**, size_t*, CUmem_range_attribute*, size_t, CUdeviceptr, size_t>& call,
                                  void** values, size_t* rooms, CUmem_range_attribute* attributes, size_t count,
                                  CUdeviceptr pointer, size_t size) {
  if (call.real(values, rooms, attributes, count, managed_pointer(call, pointer), size) != CUDA_SUCCESS)
    return call.outcome;
  for (size_t index = 0; index < count; ++index)
    hide_stale_prefetch(call, pointer, size, attributes[index], values[index]);
  return CUDA_SUCCESS;
}

}  // namespace corral::hooks
