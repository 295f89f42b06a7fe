#include "shim/heaps/heap.hpp"

#include "base/wait_until.hpp"

namespace corral {

Heap::Heap(const Parts& parts, std::unique_ptr<Backing> source)
    : kind(parts.kind),
      context(parts.context),
      backing(std::move(source)),
      blocks(parts.policy, device.account(kind), *backing),
      contexts_(parts.contexts),
      listener_(parts.listener) {
  backing->on_release = [this](Bytes size) { listener_.heap_released(*this, size); };
}

// These are kept out of line and cold, or the compiler would guess that most calls come here, and not to an override.
[[gnu::noinline, gnu::cold]] Address Heap::reuse(Bytes /*size*/, pool::Caller /*caller*/) { return 0; }
[[gnu::noinline, gnu::cold]] Bytes Heap::free_at_once(Address /*address*/, Thread& /*thread*/, CUevent& /*event*/) {
  return 0;
}

[[gnu::noinline]] pool::Attempt Heap::acquire(Bytes size, pool::Caller caller, bool may_keep,
                                              const pool::Attempt* failed, std::optional<Bytes> on_device) {
  std::optional<Meter::Change> change(device.meter);
  // A pool asks again only if its own kind has been released, but managed memory gains from others too.
  const pool::Attempt attempt = failed == nullptr       ? grow(size, caller, may_keep)
                                : on_device             ? place(size, caller, *on_device)
                                : kind == Kind::managed ? blocks.retry(size, caller, {.forwarded = failed->forwarded})
                                                        : blocks.retry(size, caller, *failed);
  change.reset();
  if (attempt.error == 0 && !attempt.forwarded) guarded([&] { listener_.heap_grows(*this, size, true); });
  if (attempt.error == 0 && kind == Kind::device) guarded([&] { device.meter.note_growth(kind, size); });
  return attempt;
}

CUresult Heap::free(const pool::Freeing& block, Thread& thread, CUevent* /*event*/) {
  return free_directly(block, thread, [&] {
    // Unpinning is slow in itself.
    const Waits::Wait wait(contexts_.waits, free_call(), thread.tag(Purpose::other), device.ordinal,
                           longest_idle_free(block.requested * (kind == Kind::pinned ? 128 : 1)));
    return backing->free(block.address);
  });
}

CUresult Heap::free_async(const pool::Freeing& block, Thread& thread, CUstream stream) {
  return free_directly(block, thread, [&] { return contexts_.driver.mem_free_async(block.address, stream); });
}

[[gnu::noinline]] CUresult Heap::free_directly(const pool::Freeing& block, Thread& thread,
                                               const std::function<CUresult()>& give_back) {
  const Meter::Change change(device.meter);
  const CUresult result = give_back();
  result == CUDA_SUCCESS ? void(blocks.finish_free(block, caller_of(thread))) : blocks.cancel_free(block);
  return result;
}

[[gnu::noinline]] CUresult Heap::wait_for_users(Thread& thread, CUresult begun, CUevent* event) {
  std::optional<Waits::Wait> wait;
  guarded([&] { wait.emplace(contexts_.waits, free_call(), thread.tag(Purpose::other), device.ordinal); });
  const CUresult result = event != nullptr ? context.waiter.finish_wait(begun, *event) : context.waiter.wait();
  if (result != CUDA_SUCCESS || !has_other_users()) return result;
  for (Context& other : contexts_.live()) {
    if (&other != &context && backing->is_used_by(other)) other.while_alive([&] { other.waiter.wait(); });
  }
  return result;
}

void Heap::await_releases() const {
  wait_until([&] { return !device.account(kind).is_releasing(); }, std::chrono::seconds(2));
}

void Heap::describe(report::Device& copy) const {
  const pool::Pool::Slack slack = blocks.slack();
  report::PoolHealth& health = copy.health;
  health.idle_bytes += slack.idle;
  health.idle_limit += slack.idle_limit;
  health.largest_free_block = std::max(health.largest_free_block, slack.largest_free_block);
  health.acquire_time += backing->acquire_time();
  health.release_time += backing->release_time();
}

}  // namespace corral
