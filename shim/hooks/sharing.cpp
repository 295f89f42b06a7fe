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

/// False if the block cannot be exported. One with margins lies inside the driver's allocation, as in a chunk.
bool allow_for_guard(Process& process, Exported& exported) {
  const auto block = process.guard && exported.form != pool::Export::none
                         ? process.guard->blocks.find(exported.block.start)
                         : std::nullopt;
  if (!block || block->protection == Protection::none) return true;
  exported.form = pool::Export::as_block;
  exported.offset = block->address - block->low;
  if (block->protection == Protection::margins) return true;
  if (static constinit std::atomic<bool> told{false}; !told.exchange(true)) {
    process.log.error(
        "a block with guard pages has no IPC handle, so cudaIpcGetMemHandle fails. With CORRAL_GUARD_BUDGET=0, blocks "
        "have patterned margins only, and can be shared among processes under corral.");
  }
  return false;
}

}  // namespace

CUresult ipc_get_mem_handle(Call<CUipcMemHandle*, CUdeviceptr>& call, CUipcMemHandle* handle, CUdeviceptr pointer) {
  Exported exported = mark_exported(call.process, pointer);
  if (!allow_for_guard(call.process, exported)) return CUDA_ERROR_NOT_SUPPORTED;
  if (call.real(handle, exported.block.ownership == pool::Ownership::invalid ? nowhere : pointer) != CUDA_SUCCESS)
    return call.outcome;

  CUresult result = CUDA_SUCCESS;
  if (exported.form == pool::Export::as_block) {
    const auto packed = pack({*handle, exported.offset, exported.block.size});
    *handle = packed.value_or(CUipcMemHandle{});
    result = call.outcome = packed ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
    if (static constinit std::atomic<bool> told{false}; !told.exchange(true)) {
      call.process.log.warn(
          "{} {} makes every handle the driver's own.",
          packed
              ? "an IPC handle was made for a block that shares its chunk, and only a process under corral can open it."
              : "this driver's IPC handles have a form that corral does not know, so the export of a block that "
                "shares its chunk fails.",
          call.process.guard ? "CORRAL_GUARD=off with CORRAL_MAX_SPLIT=0" : "CORRAL_MAX_SPLIT=0");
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
  if (owner != nullptr && user != nullptr) {
    owner->add_peer(user->context);
    if (GuardedBacking* guard = ContextPools::of(*owner).device.guard) guard->pages.grant(user->context.device.ordinal);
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
