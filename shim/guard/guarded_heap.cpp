#include "shim/guard/guarded_heap.hpp"

namespace corral {

CUresult GuardedHeap::free(const pool::Freeing& block, Thread& thread, CUevent* event) {
  if (!memory_.has(block.address)) return Heap::free(block, thread, event);
  const bool waits = !memory_.is_tensor(block.tag) && (!fences_ || block.exported || defers_to_driver());
  return retire(block, thread, waits, [&] { return waits ? wait_for_users(thread, {}, nullptr) : CUDA_SUCCESS; });
}

CUresult GuardedHeap::free_async(const pool::Freeing& block, Thread& thread, CUstream stream) {
  if (!memory_.has(block.address)) return Heap::free_async(block, thread, stream);
  return retire(block, thread, false,
                [&] { return defers_to_driver() ? context.waiter.try_free_async(stream) : CUDA_SUCCESS; });
}

/// `check` gives what the driver's free would.
CUresult GuardedHeap::retire(const pool::Freeing& block, Thread& thread, bool waits,
                             const std::function<CUresult()>& check) {
  if (outlives_free(block.address)) {
    blocks.cancel_free(block);
    return CUDA_SUCCESS;
  }
  std::optional<Permit> permit;  // Until the free is counted, the block is both the program's and the guard's.
  const CUresult result = free_directly(block, thread, [&] {
    const CUresult allowed = check();
    permit.emplace(&device);
    if (allowed == CUDA_SUCCESS) memory_.retire(block.address, thread.tag(Purpose::other), waits);
    return allowed;
  });
  permit.reset();
  guard_.tell();
  return result;
}

void GuardedHeap::release_idle() {
  memory_.release_spares();
  await_releases();
}

// A block with margins lies inside the driver's allocation, as one in a chunk does.
std::optional<Extent> GuardedHeap::exportable(Address block, Extent chunk) {
  const auto guarded = guard_.blocks.find(block);
  if (!guarded) return chunk;
  if (guarded->protection != Protection::pages) return Extent{guarded->low, guarded->high - guarded->low};
  if (static constinit std::atomic<bool> told{false}; !told.exchange(true)) {
    guard_.log.error(
        "a block with guard pages has no IPC handle, so cudaIpcGetMemHandle fails. With CORRAL_GUARD_BUDGET=0, blocks "
        "have patterned margins only, and can be shared.");
  }
  return std::nullopt;
}

void GuardedHeap::note_overrun(Thread& thread, std::string_view call, Extent copy) {
  guard_.note_refused_copy(thread, report::runtime_name(call), copy.start, copy.size);
  guard_.tell();
}

void GuardedHeap::context_began() {
  const CurrentContext current(contexts_.driver, context.handle);
  Meter::Watch watch(device.meter, false);
  memory_.start();
  if (watch.moved())
    watch.charge({context.id, report::EntryKind::code, guard_.stacks.named("the guard", {Library::corral})});
}

void GuardedHeap::before_end() {
  memory_.inspect_all();
  guard_.explain_faults();
}

void GuardedHeap::describe(report::Device& copy) const {
  Heap::describe(copy);
  memory_.add_counts(copy.guard ? *copy.guard : copy.guard.emplace());
}

}  // namespace corral
