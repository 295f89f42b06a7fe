#include "shim/hooks/record.hpp"

#include "host/startup.hpp"

namespace corral::hooks {

CUresult record_creation(CallBase& call, ApiCall name, Kind kind, Address key, Bytes size, bool exists) {
  Thread& thread = call.thread;
  Ledger& ledger = call.process.ledger;
  Use* use = thread.binder.proven_use();
  if (use == nullptr) return CUDA_SUCCESS;
  thread.count(*use, name, size);
  const pool::Tag tag = row_of(kind).leaks ? thread.tag(kind) : pool::Tag{static_cast<std::uint32_t>(thread.tid)};
  const Allocation allocation{kind, &use->context.device, use->context.id, {now(), key, size, tag}};
  if (ledger.wants_events) ledger.publish(kind, *allocation.device, name, allocation.event);
  if (exists) ledger.add(allocation);
  return CUDA_SUCCESS;
}

CUresult record_destruction(CallBase& call, ApiCall name, Kind kind, Address key,
                            const std::function<CUresult()>& driver_call) {
  Thread& thread = call.thread;
  Ledger& ledger = call.process.ledger;
  const std::optional<Allocation> ended = ledger.take(kind, key, thread.tid);
  const CUresult result = driver_call();
  if (result != CUDA_SUCCESS) {
    if (ended) ledger.add(*ended);
    return result;
  }
  // A thread with no context of its own is counted under the allocation's.
  Use* use = thread.binder.current_use();
  if (use == nullptr && ended && !row_of(ended->kind).outlives_context)
    use = &thread.binder.use_of(*call.process.contexts.all()[ended->context]);
  if (use != nullptr) thread.count(*use, name, ended ? ended->event.size : 0);
  if (ended && ledger.wants_events) {
    ledger.publish(ended->kind, *ended->device, name,
                   {{}, key, ended->event.size, {static_cast<std::uint32_t>(thread.tid)}, true});
  }
  return result;
}

}  // namespace corral::hooks
