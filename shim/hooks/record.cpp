#include "shim/hooks/record.hpp"

namespace corral::hooks {

void record_creation(CallBase& call, ApiCall name, HoldingKind kind, std::uint64_t key, Bytes size, bool held) {
  Thread& thread = call.thread;
  Use* use = thread.binder.proven_use();
  if (use == nullptr) return;
  thread.count(*use, name, size);
  const int device = use->context.device.ordinal;
  call.process.trace.note(thread.tid, device, name, key, size);
  if (!held) return;

  pool::Tag tag{static_cast<std::uint32_t>(thread.tid)};
  if (kind == HoldingKind::event && thread.event_sampler.due()) tag.stack = call.process.stacks.here();
  const bool outlives_context = kind == HoldingKind::stream_ordered || kind == HoldingKind::physical;
  call.process.holdings.add(key, {kind, device, outlives_context ? nullptr : &use->context, size, tag});
}

void count_call(CallBase& call, ApiCall name, Bytes size, Context* owner) {
  Use* use = call.thread.binder.current_use();
  if (use == nullptr && owner != nullptr) use = &call.thread.binder.use_of(*owner);
  if (use != nullptr) call.thread.count(*use, name, size);
}

CUresult record_destruction(CallBase& call, ApiCall name, HoldingKind kind, std::uint64_t key,
                            const std::function<CUresult()>& driver_call) {
  const std::optional<Holding> holding = call.process.holdings.take(kind, key);
  const CUresult result = driver_call();
  if (result != CUDA_SUCCESS) {
    if (holding) call.process.holdings.add(key, *holding);
    return result;
  }
  count_call(call, name, holding ? holding->size : 0, holding ? holding->context : nullptr);
  if (holding) call.process.trace.note(call.thread.tid, holding->device, name, key, holding->size);
  return result;
}

}  // namespace corral::hooks
