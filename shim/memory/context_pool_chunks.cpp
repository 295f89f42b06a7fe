// How a ContextPool gets chunks from the driver, and when it gives them back.
#include <thread>

#include "shim/memory/context.hpp"
#include "shim/no_cancel.hpp"
#include "shim/process.hpp"
#include "shim/startup.hpp"

namespace corral {

static_assert(pool::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);

pool::Grant ContextPool::acquire(Bytes size) {
  const Time start = precise_now();
  Address address = 0;
  void* host = nullptr;
  const CUresult result =
      pinned() ? process_.driver.host_alloc(&host, size, *pinned_flags_) : process_.driver.mem_alloc(&address, size);
  if (result == CUDA_SUCCESS) acquire_time_ += (precise_now() - start).count();
  return {pinned() ? reinterpret_cast<Address>(host) : address, result};
}

void ContextPool::release(Address address) {
  const Time start = precise_now();
  if (pinned()) {
    process_.driver.host_free(reinterpret_cast<void*>(address));
  } else {
    process_.driver.mem_free(address);
  }
  release_time_ += (precise_now() - start).count();
}

// The headroom is for what takes memory where no hook can give idle chunks back and try again.
bool ContextPool::scarce_after(Bytes size) {
  Bytes free = 0;
  Bytes total = 0;
  if (pinned() || process_.driver.mem_info(&free, &total) != CUDA_SUCCESS) return false;
  return free < size + std::min(GiB, total / 16);
}

/// Never while the context is ending: the driver may by then have given a chunk's address to someone else.
Bytes ContextPool::give_back(auto release_chunks) {
  Bytes released = 0;
  context.unless_ending([&] {
    const CurrentContext current(process_.driver, context.handle);
    const RelaxedCapture relaxed(process_.driver);
    ++releasing_;
    released = release_chunks();
    --releasing_;
  });
  if (released > 0) guarded([&] { process_.reporter.note_release(*this, released); });
  return released;
}

[[gnu::noinline]] void ContextPool::trim() {
  give_back([&] { return blocks.trim(now()); });
}

void ContextPool::shed(Bytes size) {
  // Where frees do not wait, the GPU is seldom quiet soon, and idle chunks would pile up.
  const Time patience = std::chrono::milliseconds(process_.settings.free == settings::FreeMode::fence ? 500 : 2);
  give_back([&] { return context.waiter.quiet(patience) ? blocks.release(size, now()) : 0; });
}

void ContextPool::make_room() { process_.contexts.release_idle(pinned() ? nullptr : &context.device, pinned()); }

bool ContextPool::release_idle() {
  constexpr Time patience = std::chrono::seconds(5);
  const pool::Pool::Slack slack = blocks.slack();
  const bool others_release = releasing_ > 0;
  Bytes released = 0;
  if (slack.idle > 0 || slack.has_pending) {
    released = give_back([&]() -> Bytes {
      // During a capture there is no asking whether the GPU is busy, and failing the program is the greater harm.
      if (!context.waiter.quiet(patience) && !process_.captures.any()) return 0;
      settle_deferred(Waiter::Fence::on_host);
      return blocks.release(std::numeric_limits<Bytes>::max(), now());
    });
  }
  const NoCancel no_cancel;
  for (const Time end = now() + patience; releasing_ > 0 && now() < end;) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return released > 0 || others_release;
}

Bytes ContextPool::reclaimable() {
  context.unless_ending([&] { settle_deferred(Waiter::Fence::if_finished); });
  return blocks.slack().idle;
}

void ContextPool::tidy() {
  if (reclaimable() == 0) return;
  give_back([&]() -> Bytes {
    blocks.set_scarce(scarce_after(0));
    if (!blocks.has_unwanted(now()) || !context.waiter.quiet({})) return 0;
    return blocks.trim(now()) + blocks.expire(now());
  });
}

}  // namespace corral
