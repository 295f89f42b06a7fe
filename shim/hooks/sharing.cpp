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
  pool::Export form = pool::Export::none;
  Bytes offset = 0;
};

/// From now on the block's bytes are never given to another: whoever imports it may keep them mapped after its free.
Exported mark_exported(Process& process, Address pointer) {
  Exported exported;
  exported.block = process.addresses.find(pointer, [&](pool::Block& block) {
    exported.offset = block.address - block.chunk->address;
    if (block.exported == pool::Export::none) {
      block.exported =
          exported.offset == 0 && block.chunk->active == 1 ? pool::Export::as_chunk : pool::Export::as_block;
    }
    exported.form = block.exported;
  });
  if (exported.form != pool::Export::none)
    ContextPool::of(*exported.block.heap).context.waiter.pass_fence(Waiter::Fence::on_host);
  return exported;
}

}  // namespace

CUresult ipc_get_mem_handle(Call<CUipcMemHandle*, CUdeviceptr>& call, CUipcMemHandle* handle, CUdeviceptr pointer) {
  const Exported exported = mark_exported(call.process, pointer);
  if (call.real(handle, exported.block.ownership == pool::Ownership::invalid ? nowhere : pointer) != CUDA_SUCCESS)
    return call.outcome;

  CUresult result = CUDA_SUCCESS;
  if (exported.form == pool::Export::as_block) {
    const auto packed = pack({*handle, exported.offset, exported.block.size});
    *handle = packed.value_or(CUipcMemHandle{});
    result = call.outcome = packed ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
    if (static constinit std::atomic<bool> told{false}; !told.exchange(true)) {
      call.process.log.warn(
          packed ? "an IPC handle was made for a block that shares its chunk, and only a process under corral can open "
                   "it. CORRAL_MAX_SPLIT=0 makes every handle the driver's own."
                 : "this driver's IPC handles have a form that corral does not know, so the export of a block that "
                   "shares its chunk fails. CORRAL_MAX_SPLIT=0 makes every handle the driver's own.");
    }
  }
  note_of_current(call, &ContextFacts::shared);
  return result;
}

CUresult ipc_open_mem_handle(Call<CUdeviceptr*, CUipcMemHandle, unsigned>& call, CUdeviceptr* result,
                             CUipcMemHandle handle, unsigned flags) {
  const std::optional<BlockHandle> block = unpack(handle);
  if (call.real_with_room(result, block ? block->chunk : handle, flags) != CUDA_SUCCESS) return call.outcome;
  if (block) {
    Import import{.address = *result + block->offset,
                  .size = block->size,
                  .chunk = *result,
                  .context = call.process.driver.current()};
    *result = import.address;
    call.process.addresses.open(import);
  }
  note_of_current(call, &ContextFacts::opened_handle);
  return CUDA_SUCCESS;
}

CUresult ipc_close_mem_handle(Call<CUdeviceptr>& call, CUdeviceptr pointer) {
  const std::optional<Import> import = call.process.addresses.close(pointer);
  if (call.real(import ? import->chunk : pointer) != CUDA_SUCCESS && import) call.process.addresses.open(*import);
  return call.outcome;
}

CUresult mem_get_handle_for_range(Call<void*, CUdeviceptr, size_t, CUmemRangeHandleType, unsigned long long>& call,
                                  void* handle, CUdeviceptr pointer, size_t size, CUmemRangeHandleType type,
                                  unsigned long long flags) {
  // The range is rounded out to host pages, so it may start before its block, and is passed on whatever it starts in.
  mark_exported(call.process, pointer);
  return call.real(handle, pointer, size, type, flags);
}

CUresult enable_peer_access(Call<CUcontext, unsigned>& call, CUcontext peer, unsigned flags) {
  if (call.real_with_room(peer, flags) != CUDA_SUCCESS) return call.outcome;
  Context* owner = call.process.contexts.find(peer);
  Use* user = call.thread.binder.current_use();
  if (owner != nullptr && user != nullptr) owner->add_peer(user->context);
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
