// Questions about memory, answered as if every block were an allocation of its own and no chunk were idle.
#include "base/wait_until.hpp"
#include "shim/backing/pinned_backing.hpp"
#include "shim/hooks/hooks.hpp"
#include "shim/hooks/managed.hpp"

namespace corral::hooks {
namespace {

using Found = AddressMap::Found;

/// The pointer itself; but for one into unused parts of a chunk, one that the driver lacks too.
Address to_ask_about(const Found& found, Address pointer) {
  return found.ownership == pool::Ownership::invalid ? nowhere : pointer;
}

/// Those who ask for a buffer id or set SYNC_MEMOPS go on to use the memory from outside CUDA, as RDMA does.
void before_outside_use(CallBase& call, const Found& found, Address pointer) {
  if (found.heap != nullptr) found.heap->context.waiter.pass_fence(Waiter::Fence::on_host);
  fix_in_place(call, found.ownership == pool::Ownership::block ? Extent{found.start, found.size} : Extent{pointer, 1});
}

/// Makes `question`. Returns the device whose movable pages lie at `pointer`, if any do.
Device* ask(CallBase& call, Address pointer, auto question) {
  MovablePages& pages = call.process.spill.pages;
  return pages.any() ? pages.ask(pointer, question) : (question(), nullptr);
}

/// For a question that only pinned memory has an answer to.
void* as_host_pointer(CallBase& call, const Found& found, Address pointer) {
  return reinterpret_cast<void*>(ask(call, pointer, [] {}) != nullptr ? nowhere : to_ask_about(found, pointer));
}

/// Wherever such pages lie, they are that device's memory.
void correct_movable(const Device* device, CUpointer_attribute attribute, void* value) {
  if (device == nullptr || value == nullptr) return;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) *static_cast<unsigned*>(value) = CU_MEMORYTYPE_DEVICE;
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) *static_cast<int*>(value) = device->ordinal;
  if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) *static_cast<Address*>(value) = 0;
}

bool is_mapped(const Found& found) {
  return found.ownership == pool::Ownership::block && found.heap->backing->is_mapped(found.start);
}

/// Gives what the driver would know of the pointer's allocation, if there were no pool.
void correct(const Found& found, Address pointer, CUpointer_attribute attribute, void* value) {
  if (value == nullptr) return;
  if (found.ownership == pool::Ownership::invalid && attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER)
    *static_cast<Address*>(value) = pointer;
  if (found.ownership != pool::Ownership::block) return;
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
    *static_cast<Address*>(value) = found.start;
  } else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
    *static_cast<size_t*>(value) = found.size;
  } else if ((attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER || attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) &&
             is_mapped(found) && *static_cast<Address*>(value) != 0) {
    *static_cast<Address*>(value) = pointer;  // The driver can drop the offset into such pages.
  } else if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT && is_mapped(found)) {
    *static_cast<CUcontext*>(value) = found.heap->context.handle;
  } else if (attribute == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS && is_mapped(found) &&
             Process::existing()->driver.current() == nullptr) {
    *static_cast<unsigned*>(value) = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
  } else if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID) {
    *static_cast<unsigned long long*>(value) = found.id;
  } else if (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && found.heap->kind != Kind::managed) {
    *static_cast<unsigned*>(value) = found.sync_memops ? 1 : 0;
  }
}

/// What the driver has free and the pools would give back, within the limit.
Bytes available(Process& process, Device& device, Bytes drivers_free) {
  Bytes idle = 0;
  for (Context& context : process.contexts.live()) {
    if (&context.device == &device) idle += ContextHeaps::of(context).device().reclaimable();
  }
  const std::lock_guard lock(device.account().lock);
  const Bytes reserved = device.account().statistics.reserved_bytes.all.current;
  const Bytes in_use = less(reserved, idle);
  const Bytes allowed = device.account().limit.left_beside(in_use);
  return std::min({drivers_free + idle, device.total_bytes, allowed - allowed % pool::page});
}

}  // namespace

CUresult mem_get_info(Call<size_t*, size_t*>& call, size_t* free, size_t* total) {
  const Use* use = free != nullptr ? call.thread.binder.current_use() : nullptr;
  const auto ask_driver = [&] {
    if (call.real(free, total) == CUDA_SUCCESS && total != nullptr) *total = call.process.settings.size_of_gpu(*total);
    return call.outcome;
  };
  if (use == nullptr) return ask_driver();
  Device& device = use->context.device;
  // How much of these is on the device, only their release can tell.
  call.process.stream_pools.release_idle(&device);
  if (call.process.allocator.idle_of(Kind::managed) > 0) call.process.allocator.release_managed({});
  const auto undisturbed = [&] {
    const std::uint64_t ended = device.account().releases_ended;
    if (ask_driver() != CUDA_SUCCESS) return true;
    *free = available(call.process, device, std::min(*free, device.left_of_size()));
    return device.account().releases_begun == ended;
  };
  wait_until(undisturbed, std::chrono::seconds(1));
  const bool may_reclaim = call.process.allocator.reclaims() && call.thread.hook_depth == 1 && !Rescues::is_releasing;
  if (call.outcome == CUDA_SUCCESS && may_reclaim && call.process.rescues.before_answer(device, *free, call.thread))
    wait_until(undisturbed, std::chrono::seconds(1));
  return call.outcome;
}

CUresult device_total_mem(Call<size_t*, CUdevice>& call, size_t* total, CUdevice device) {
  if (call.real(total, device) == CUDA_SUCCESS) *total = call.process.settings.size_of_gpu(*total);
  return call.outcome;
}

CUresult mem_get_address_range(Call<CUdeviceptr*, size_t*, CUdeviceptr>& call, CUdeviceptr* base, size_t* size,
                               CUdeviceptr pointer) {
  const Found found = call.process.addresses.find(pointer);
  ask(call, pointer, [&] { call.real(base, size, to_ask_about(found, pointer)); });
  if (call.outcome != CUDA_SUCCESS) return call.outcome;
  correct(found, pointer, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, base);
  correct(found, pointer, CU_POINTER_ATTRIBUTE_RANGE_SIZE, size);
  return CUDA_SUCCESS;
}

CUresult pointer_get_attribute(Call<void*, CUpointer_attribute, CUdeviceptr>& call, void* value,
                               CUpointer_attribute attribute, CUdeviceptr pointer) {
  const Found found = call.process.addresses.find(pointer);
  if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID) before_outside_use(call, found, pointer);
  const Device* movable = ask(call, pointer, [&] { call.real(value, attribute, to_ask_about(found, pointer)); });
  if (call.outcome != CUDA_SUCCESS) return call.outcome;
  correct(found, pointer, attribute, value);
  correct_movable(movable, attribute, value);
  return movable != nullptr && attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult pointer_get_attributes(Call<unsigned, CUpointer_attribute*, void**, CUdeviceptr>& call, unsigned count,
                                CUpointer_attribute* attributes, void** values, CUdeviceptr pointer) {
  const Found found = call.process.addresses.find(pointer);
  const Device* movable =
      ask(call, pointer, [&] { call.real(count, attributes, values, to_ask_about(found, pointer)); });
  if (call.outcome != CUDA_SUCCESS) return call.outcome;
  for (unsigned index = 0; index < count; ++index) {
    if (attributes[index] == CU_POINTER_ATTRIBUTE_BUFFER_ID) before_outside_use(call, found, pointer);
    correct(found, pointer, attributes[index], values[index]);
    correct_movable(movable, attributes[index], values[index]);
  }
  return CUDA_SUCCESS;
}

// The driver's flag is on the whole chunk. Once set it stays, since a neighbour may rely on it.
CUresult pointer_set_attribute(Call<const void*, CUpointer_attribute, CUdeviceptr>& call, const void* value,
                               CUpointer_attribute attribute, CUdeviceptr pointer) {
  const Found found = call.process.addresses.find(pointer);
  note_change(call, pointer, ManagedBacking::flagged);
  if (found.ownership != pool::Ownership::block || found.heap->kind == Kind::managed ||
      attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || value == nullptr) {
    return call.real(value, attribute, to_ask_about(found, pointer));
  }
  const bool wanted = *static_cast<const unsigned*>(value) != 0;
  if (wanted && !is_mapped(found) && call.real(value, attribute, pointer) != CUDA_SUCCESS) return call.outcome;
  call.process.addresses.find(pointer, [&](pool::Block& block) { block.sync_memops = wanted; });
  before_outside_use(call, found, pointer);
  return CUDA_SUCCESS;
}

CUresult mem_host_get_device_pointer(Call<CUdeviceptr*, void*, unsigned>& call, CUdeviceptr* result, void* pointer,
                                     unsigned flags) {
  const auto address = reinterpret_cast<Address>(pointer);
  const Found found = call.process.addresses.find(address);
  if (call.real(result, as_host_pointer(call, found, address), flags) == CUDA_SUCCESS)
    correct(found, address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, result);
  return call.outcome;
}

CUresult mem_host_get_flags(Call<unsigned*, void*>& call, unsigned* flags, void* pointer) {
  const auto address = reinterpret_cast<Address>(pointer);
  const Found found = call.process.addresses.find(address);
  if (call.real(flags, as_host_pointer(call, found, address)) == CUDA_SUCCESS &&
      found.ownership == pool::Ownership::block && found.heap->kind == Kind::pinned)
    *flags = static_cast<const PinnedBacking&>(*found.heap->backing).flags();
  return call.outcome;
}

}  // namespace corral::hooks
