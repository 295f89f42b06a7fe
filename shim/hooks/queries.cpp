// Questions about memory, answered as if every block were an allocation of its own and no chunk were idle.
#include "shim/hooks/hooks.hpp"
#include "shim/wait_until.hpp"

namespace corral::hooks {
namespace {

/// What the driver would know of a pointer's allocation, if there were no pool.
struct Appearance {
  Address ask_about;  ///< The pointer itself; but for one into unused parts of a chunk, one that the driver lacks too.
  bool is_block = false;
  Address address = 0;
  Bytes size = 0;
  std::uint64_t buffer_id = 0;
  std::optional<bool> sync_memops;
  Context* context = nullptr;
};

// The driver counts its buffer ids up from 1, so it never reaches these.
constexpr std::uint64_t pooled_ids = 1ULL << 62;
constexpr std::uint64_t imported_ids = 1ULL << 61;

Appearance appearance_of(Process& process, Address pointer) {
  Appearance seen{pointer};
  const pool::Ownership ownership =
      process.contexts.with_block(pointer, [&](ContextPool& pool, const pool::Block& block) {
        seen = {pointer,
                true,
                block.address,
                block.requested,
                pooled_ids | block.serial << 12 | pool.number % 4096,
                block.sync_memops,
                &pool.context};
      });
  if (ownership == pool::Ownership::invalid) return {nowhere};
  if (const auto import = ownership == pool::Ownership::foreign ? process.imports.find(pointer) : std::nullopt) {
    return {pointer, true, import->address, import->size, imported_ids | import->serial};
  }
  return seen;
}

/// Those who ask for a buffer id or set SYNC_MEMOPS go on to use the memory from outside CUDA, as RDMA does.
void pass_fence(const Appearance& seen) {
  if (seen.context != nullptr) seen.context->waiter.pass_fence(Waiter::Fence::on_host);
}

void correct(const Appearance& seen, Address pointer, CUpointer_attribute attribute, void* value) {
  if (value == nullptr) return;
  if (seen.ask_about != pointer && attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER)
    *static_cast<Address*>(value) = pointer;
  if (!seen.is_block) return;
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
    *static_cast<Address*>(value) = seen.address;
  } else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
    *static_cast<size_t*>(value) = seen.size;
  } else if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID) {
    *static_cast<unsigned long long*>(value) = seen.buffer_id;
    pass_fence(seen);
  } else if (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && seen.sync_memops) {
    *static_cast<unsigned*>(value) = *seen.sync_memops ? 1 : 0;
  }
}

void* host_pointer_to_ask_about(Process& process, void* pointer) {
  return reinterpret_cast<void*>(appearance_of(process, reinterpret_cast<Address>(pointer)).ask_about);
}

/// What the driver has free and the pools would give back, within the limit.
Bytes available(Process& process, Device& device, Bytes drivers_free) {
  Bytes idle = 0;
  for (Context& context : process.contexts.live()) {
    if (&context.device == &device) idle += context.memory.reclaimable();
  }
  const std::lock_guard lock(device.account.lock);
  const Bytes reserved = device.account.statistics.reserved_bytes.all.current;
  const Bytes in_use = reserved - std::min(reserved, idle);
  const Bytes allowed = device.account.limit - std::min(device.account.limit, in_use);
  return std::min({drivers_free + idle, device.total_bytes, allowed - allowed % pool::page});
}

}  // namespace

CUresult mem_get_info(Call<size_t*, size_t*>& call, size_t* free, size_t* total) {
  const Use* use = free != nullptr ? call.thread.binder.current_use() : nullptr;
  if (use == nullptr) return call.real(free, total);
  Device& device = use->context.device;
  const auto undisturbed = [&] {
    const std::uint64_t ended = device.account.releases_ended;
    if (call.real(free, total) != CUDA_SUCCESS) return true;
    *free = available(call.process, device, *free);
    return device.account.releases_begun == ended;
  };
  wait_until(undisturbed, std::chrono::seconds(1));
  return call.outcome;
}

CUresult mem_get_address_range(Call<CUdeviceptr*, size_t*, CUdeviceptr>& call, CUdeviceptr* base, size_t* size,
                               CUdeviceptr pointer) {
  const Appearance seen = appearance_of(call.process, pointer);
  if (call.real(base, size, seen.ask_about) != CUDA_SUCCESS) return call.outcome;
  correct(seen, pointer, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, base);
  correct(seen, pointer, CU_POINTER_ATTRIBUTE_RANGE_SIZE, size);
  return CUDA_SUCCESS;
}

CUresult pointer_get_attribute(Call<void*, CUpointer_attribute, CUdeviceptr>& call, void* value,
                               CUpointer_attribute attribute, CUdeviceptr pointer) {
  const Appearance seen = appearance_of(call.process, pointer);
  if (call.real(value, attribute, seen.ask_about) == CUDA_SUCCESS) correct(seen, pointer, attribute, value);
  return call.outcome;
}

CUresult pointer_get_attributes(Call<unsigned, CUpointer_attribute*, void**, CUdeviceptr>& call, unsigned count,
                                CUpointer_attribute* attributes, void** values, CUdeviceptr pointer) {
  const Appearance seen = appearance_of(call.process, pointer);
  if (call.real(count, attributes, values, seen.ask_about) != CUDA_SUCCESS) return call.outcome;
  for (unsigned index = 0; index < count; ++index) correct(seen, pointer, attributes[index], values[index]);
  return CUDA_SUCCESS;
}

// The driver's flag is on the whole chunk. Once set it stays, since a neighbour may rely on it.
CUresult pointer_set_attribute(Call<const void*, CUpointer_attribute, CUdeviceptr>& call, const void* value,
                               CUpointer_attribute attribute, CUdeviceptr pointer) {
  const Appearance seen = appearance_of(call.process, pointer);
  if (!seen.sync_memops || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || value == nullptr) {
    return call.real(value, attribute, seen.ask_about);
  }
  const bool wanted = *static_cast<const unsigned*>(value) != 0;
  if (wanted && call.real(value, attribute, pointer) != CUDA_SUCCESS) return call.outcome;
  call.process.contexts.with_block(pointer, [&](ContextPool&, pool::Block& block) { block.sync_memops = wanted; });
  pass_fence(seen);
  return CUDA_SUCCESS;
}

CUresult mem_host_get_device_pointer(Call<CUdeviceptr*, void*, unsigned>& call, CUdeviceptr* result, void* pointer,
                                     unsigned flags) {
  return call.real(result, host_pointer_to_ask_about(call.process, pointer), flags);
}

CUresult mem_host_get_flags(Call<unsigned*, void*>& call, unsigned* flags, void* pointer) {
  return call.real(flags, host_pointer_to_ask_about(call.process, pointer));
}

}  // namespace corral::hooks
