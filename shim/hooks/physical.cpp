// cuMemCreate's memory, which belongs to the device or the host that it names, and to no context.
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

using Handle = CUmemGenericAllocationHandle;

/// Drops each reference, which is a mapping at an address or else a handle, and makes `driver_call`.
void let_go(CallBase& call, std::span<const std::pair<Address, Handle>> references, auto driver_call) {
  Ledger& ledger = call.process.ledger;
  std::list<Meter::Change> changes;
  for (Device* device : ledger.devices()) changes.emplace_back(device->meter);
  std::map<Handle, Allocation> ended;
  for (const auto& [address, handle] : references) {
    if (!ledger.mappings.release(handle)) continue;
    if (const auto allocation = ledger.take(Kind::physical, handle)) ended.emplace(handle, *allocation);
  }

  if (driver_call() != CUDA_SUCCESS) {
    for (const auto& [handle, allocation] : ended) {
      ledger.mappings.create(handle);
      ledger.add(allocation);
    }
    for (const auto& [address, handle] : references) {
      address != 0 ? ledger.mappings.map(address, handle) : ledger.mappings.retain(handle);
    }
    for (const auto& [handle, allocation] : ended) ledger.mappings.release(handle);
    return;
  }
  for (const auto& [handle, allocation] : ended)
    call.process.trace.note(*allocation.device, ApiCall::mem_release, call.thread.tid, {handle, allocation.event.size});
}

}  // namespace

CUresult mem_create(Call<Handle*, size_t, const CUmemAllocationProp*, unsigned long long>& call, Handle* handle,
                    size_t size, const CUmemAllocationProp* properties, unsigned long long flags) {
  Ledger& ledger = call.process.ledger;
  const bool on_device = properties != nullptr && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  Device* device = on_device ? ledger.device_if_any(properties->location.id) : nullptr;
  std::optional<Meter::Change> change;
  if (device != nullptr) change.emplace(device->meter);
  if (call.real_with_room(handle, size, properties, flags) != CUDA_SUCCESS)
    return device != nullptr ? call.finish(size, device) : call.outcome;

  if (device == nullptr) {
    ledger.mappings.create(*handle);
    return record_creation(call, ApiCall::mem_create, Kind::host_physical, *handle, size);
  }
  if (Use* use = call.thread.binder.proven_use()) call.thread.count(*use, ApiCall::mem_create, size);
  const pool::Tag tag = tag_for_growth(call, *device, call.thread.tag(Purpose::device_memory), size);
  const Allocation allocation{Kind::physical, device, -1, {{}, *handle, size, tag}};
  call.process.trace.note(*device, ApiCall::mem_create, call.thread.tid, {*handle, size});
  ledger.mappings.create(*handle);
  ledger.add(allocation);
  change.reset();
  if (call.process.guard) call.process.guard->note_allocation(allocation.event.tag, false);
  call.note_allocated(size);
  return CUDA_SUCCESS;
}

// Libraries ask this to tell mapped memory from the rest. A block of corral's is never that, whatever its chunk is.
CUresult mem_retain(Call<Handle*, void*>& call, Handle* handle, void* address) {
  if (call.process.addresses.find(key_of(address)).ownership != pool::Ownership::foreign)
    return call.real(handle, reinterpret_cast<void*>(nowhere));
  if (call.real(handle, address) == CUDA_SUCCESS) call.process.ledger.mappings.retain(*handle);
  return call.outcome;
}

CUresult mem_release(Call<Handle>& call, Handle handle) {
  const std::pair<Address, Handle> reference{0, handle};
  const std::optional<Allocation> known = call.process.ledger.find(Kind::physical, handle);
  let_go(call, {&reference, 1}, [&] { return call.real(handle); });
  Use* use = call.outcome == CUDA_SUCCESS ? call.thread.binder.current_use() : nullptr;
  if (use != nullptr) call.thread.count(*use, ApiCall::mem_release, known ? known->event.size : 0);
  return call.outcome;
}

CUresult mem_map(Call<CUdeviceptr, size_t, size_t, Handle, unsigned long long>& call, CUdeviceptr address, size_t size,
                 size_t offset, Handle handle, unsigned long long flags) {
  if (call.real_with_room(address, size, offset, handle, flags) != CUDA_SUCCESS) return call.outcome;
  Ledger& ledger = call.process.ledger;
  ledger.mappings.map(address, handle);
  const report::StackId pools = ledger.mappings.take_vacated(address, size);
  const std::optional<Allocation> pages = pools != 0 ? ledger.find(Kind::physical, handle) : std::nullopt;
  if (pages && !call.process.records.stacks.owner_of(pages->event.tag.stack).is_cache)
    pages->device->reclassify(pages->event, [&] { ledger.retag(*pages, pools); });
  return CUDA_SUCCESS;
}

CUresult mem_unmap(Call<CUdeviceptr, size_t>& call, CUdeviceptr address, size_t size) {
  Ledger& ledger = call.process.ledger;
  const auto mappings = ledger.mappings.unmap(address, size);
  for (const auto& [start, handle] : mappings) {
    const std::optional<Allocation> pages = ledger.find(Kind::physical, handle);
    if (pages && call.process.records.stacks.owner_of(pages->event.tag.stack).is_cache)
      ledger.mappings.note_vacated(start, pages->event.size, pages->event.tag.stack);
  }
  let_go(call, mappings, [&] { return call.real(address, size); });
  return call.outcome;
}

}  // namespace corral::hooks
