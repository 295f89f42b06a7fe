// Memory that other processes and devices are given access to.
#include "shim/allocator/block_handle.hpp"
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

using report::ContextFacts;

void note_of_current(CallBase& call, bool ContextFacts::*fact) {
  if (Use* use = call.thread.binder.current_use()) note_fact(&use->context, fact);
}

struct Exported {
  AddressMap::Found block;
  Extent allocation;  ///< The driver's, in which it lies.
};

/// From now on the block's bytes are never given to another: whoever imports it may keep them mapped after its free.
Exported mark_exported(Process& process, Address pointer) {
  Exported exported;
  exported.block = process.addresses.find(pointer, [&](pool::Block& block) {
    block.exported = true;
    exported.allocation = {block.chunk->address, block.chunk->size};
  });
  if (exported.block.ownership == pool::Ownership::block)
    exported.block.heap->context.waiter.pass_fence(Waiter::Fence::on_host);
  return exported;
}

/// Turns the handle of the driver's allocation into that of the block.
CUresult narrow_to_block(Process& process, const Exported& exported, CUipcMemHandle& handle) {
  const auto narrowed = narrow(handle, exported.allocation, {exported.block.start, exported.block.size});
  if (narrowed) handle = *narrowed;
  if (narrowed || exported.block.start == exported.allocation.start) return CUDA_SUCCESS;
  handle = {};
  if (static constinit std::atomic<bool> told{false}; !told.exchange(true)) {
    process.log.warn(
        "this driver's IPC handles have a form that corral does not know, so the export of a block that shares its "
        "chunk fails. {} makes every handle the driver's own.",
        process.settings.guards() ? "CORRAL_GUARD=off with CORRAL_MAX_SPLIT=0" : "CORRAL_MAX_SPLIT=0");
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

CUresult ipc_get_mem_handle(Call<CUipcMemHandle*, CUdeviceptr>& call, CUipcMemHandle* handle, CUdeviceptr pointer) {
  Exported exported = mark_exported(call.process, pointer);
  if (exported.block.ownership == pool::Ownership::block) {
    const std::optional<Extent> allocation = exported.block.heap->exportable(exported.block.start, exported.allocation);
    if (!allocation) return CUDA_ERROR_NOT_SUPPORTED;
    exported.allocation = *allocation;
  }
  if (call.real(handle, exported.block.ownership == pool::Ownership::invalid ? nowhere : pointer) != CUDA_SUCCESS)
    return call.outcome;
  if (exported.block.ownership == pool::Ownership::block)
    call.outcome = narrow_to_block(call.process, exported, *handle);
  call.process.allocator.stop_sharing();
  note_of_current(call, &ContextFacts::shared);
  return call.outcome;
}

CUresult ipc_open_mem_handle(Call<CUdeviceptr*, CUipcMemHandle, unsigned>& call, CUdeviceptr* result,
                             CUipcMemHandle handle, unsigned flags) {
  if (call.real_with_room(result, handle, flags) != CUDA_SUCCESS) return call.outcome;
  note_of_current(call, &ContextFacts::opened_handle);
  Bytes size = 0;
  call.process.driver.pointer_attribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, *result);
  return record_creation(call, {}, Kind::imported, *result, size);
}

CUresult ipc_close_mem_handle(Call<CUdeviceptr>& call, CUdeviceptr pointer) {
  return destroy(call, {}, Kind::imported, pointer);
}

CUresult mem_get_handle_for_range(Call<void*, CUdeviceptr, size_t, CUmemRangeHandleType, unsigned long long>& call,
                                  void* handle, CUdeviceptr pointer, size_t size, CUmemRangeHandleType type,
                                  unsigned long long flags) {
  // The range is rounded out to host pages, so it may start before its block, and is passed on whatever it starts in.
  mark_exported(call.process, pointer);
  fix_in_place(call, Extent{pointer, size});
  if (call.real(handle, pointer, size, type, flags) == CUDA_SUCCESS) call.process.allocator.stop_sharing();
  return call.outcome;
}

CUresult mem_export(Call<void*, CUmemGenericAllocationHandle, CUmemAllocationHandleType, unsigned long long>& call,
                    void* shareable, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                    unsigned long long flags) {
  fix_in_place(call, handle);
  return call.real(shareable, call.process.spill.pages.handle_of(handle), type, flags);
}

CUresult enable_peer_access(Call<CUcontext, unsigned>& call, CUcontext peer, unsigned flags) {
  if (call.real_with_room(peer, flags) != CUDA_SUCCESS) return call.outcome;
  Context* owner = call.process.contexts.find(peer);
  Use* user = call.thread.binder.current_use();
  if (owner != nullptr && user != nullptr) {
    owner->add_peer(user->context);
    ContextHeaps::of(*owner).device().admit_peer(user->context.device);
  }
  note_fact(owner, &ContextFacts::has_peers);
  note_of_current(call, &ContextFacts::enabled_peers);
  return CUDA_SUCCESS;
}

CUresult disable_peer_access(Call<CUcontext>& call, CUcontext peer) {
  if (call.real(peer) != CUDA_SUCCESS) return call.outcome;
  Context* owner = call.process.contexts.find(peer);
  Use* user = call.thread.binder.current_use();
  if (owner != nullptr && user != nullptr) owner->remove_peer(user->context);
  return CUDA_SUCCESS;
}

}  // namespace corral::hooks
