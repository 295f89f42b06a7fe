// cuMemCreate's memory, which belongs to the device or the host that it names, and to no context.
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

using Handle = CUmemGenericAllocationHandle;

/// Drops each reference, which is a mapping at an address or else a handle, and makes `driver_call`.
void let_go(CallBase& call, std::span<const std::pair<Address, Handle>> references, auto driver_call) {
  Ledger& ledger = call.process.ledger;
  std::list<Meter::Change> changes;
  std::list<Permit> permits;  // What lay on the host counts as that until the call is over.
  for (Device* device : ledger.devices()) {
    permits.emplace_back(device->meter.spilled > 0 ? device : nullptr);
    changes.emplace_back(device->meter);
  }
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

/// Under CORRAL_OOM=spill, plain pages on a device are made movable.
CUresult create_on(Device& device, Bytes left,
                   Call<Handle*, size_t, const CUmemAllocationProp*, unsigned long long>& call, Handle* handle,
                   size_t size, const CUmemAllocationProp* properties, unsigned long long flags) {
  Spill& spill = call.process.spill;
  const bool is_movable = spill.is_on && handle != nullptr && flags == 0 && properties->allocFlags.usage == 0 &&
                          properties->allocFlags.compressionType == 0 && !is_communicating(call);
  const bool may_use_host = call.need && call.need->on_device;
  if (is_movable) {
    const Owner owner = call.process.records.stacks.owner_of(call.thread.tag(Purpose::device_memory).stack);
    call.outcome = spill.pages.create(*handle, device, size, *properties, owner,
                                      {std::min(left, may_use_host ? *call.need->on_device : size), may_use_host});
  } else {
    call.outcome = size <= left ? call.real(handle, size, properties, flags) : CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (call.finish(size, &device) == CUDA_ERROR_OUT_OF_MEMORY) call.need->can_place = is_movable;
  if (may_use_host) spill.note_spill(device, call.asker());
  return call.outcome;
}

}  // namespace

CUresult mem_create(Call<Handle*, size_t, const CUmemAllocationProp*, unsigned long long>& call, Handle* handle,
                    size_t size, const CUmemAllocationProp* properties, unsigned long long flags) {
  Ledger& ledger = call.process.ledger;
  const bool on_device = properties != nullptr && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  Device* device = on_device ? ledger.device_if_any(properties->location.id) : nullptr;
  std::optional<Meter::Change> change;
  if (device != nullptr) change.emplace(device->meter);
  const Permit permit(device);
  if ((device != nullptr ? create_on(*device, permit.left(), call, handle, size, properties, flags)
                         : call.real_for_host(handle, size, properties, flags)) != CUDA_SUCCESS)
    return call.outcome;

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
  const std::optional<Handle> token =
      handle != nullptr ? call.process.spill.pages.retain(key_of(address)) : std::nullopt;
  if (token) *handle = *token, call.outcome = CUDA_SUCCESS;
  if (token || call.real(handle, address) == CUDA_SUCCESS) call.process.ledger.mappings.retain(*handle);
  return call.outcome;
}

CUresult mem_release(Call<Handle>& call, Handle handle) {
  const std::pair<Address, Handle> reference{0, handle};
  const std::optional<Allocation> known = call.process.ledger.find(Kind::physical, handle);
  let_go(call, {&reference, 1},
         [&] { return call.outcome = call.process.spill.pages.release(handle, [&] { return call.real(handle); }); });
  Use* use = call.outcome == CUDA_SUCCESS ? call.thread.binder.current_use() : nullptr;
  if (use != nullptr) call.thread.count(*use, ApiCall::mem_release, known ? known->event.size : 0);
  return call.outcome;
}

CUresult mem_map(Call<CUdeviceptr, size_t, size_t, Handle, unsigned long long>& call, CUdeviceptr address, size_t size,
                 size_t offset, Handle handle, unsigned long long flags) {
  const auto map = [&](Handle real) { return call.real_with_room(address, size, offset, real, flags); };
  if (call.process.spill.pages.map({address, size}, handle, map) != CUDA_SUCCESS) return call.outcome;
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
  let_go(call, mappings, [&] {
    return call.process.spill.pages.unmap({address, size}, [&] { return call.real(address, size); });
  });
  return call.outcome;
}

CUresult mem_set_access(Call<CUdeviceptr, size_t, const CUmemAccessDesc*, size_t>& call, CUdeviceptr address,
                        size_t size, const CUmemAccessDesc* access, size_t count) {
  return call.process.spill.pages.set_access({address, size}, {access, count},
                                             [&] { return call.real_with_room(address, size, access, count); });
}

CUresult mem_properties(Call<CUmemAllocationProp*, Handle>& call, CUmemAllocationProp* properties, Handle handle) {
  const auto asked_for = properties != nullptr ? call.process.spill.pages.properties_of(handle) : std::nullopt;
  return asked_for ? (*properties = *asked_for, CUDA_SUCCESS) : call.real(properties, handle);
}

}  // namespace corral::hooks
