// How a ContextPool gets chunks from the driver, and when it gives them back.
#include "shim/memory/context.hpp"
#include "shim/process.hpp"
#include "shim/startup.hpp"
#include "shim/wait_until.hpp"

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

/// The context must be kept from ending: the driver may by then have given a chunk's address to someone else.
Bytes ContextPool::give_back(auto release_chunks) {
  Bytes released = 0;
  {
    const CurrentContext current(process_.driver, context.handle);
    const RelaxedCapture relaxed(process_.driver);
    ++releasing_;
    released = release_chunks();
    --releasing_;
  }
  if (released > 0) guarded([&] { process_.reporter.note_release(*this, released); });
  return released;
}

/// For anywhere but inside a free: makes sure that the driver's free will find nothing to wait for.
Bytes ContextPool::give_back_if_quiet(Time patience, auto release_chunks) {
  // First with the gate open, so that a kernel that runs on and on holds up no launch.
  if (!users_are_quiet(patience)) return 0;
  const LaunchGate::Closed closed(process_.launch_gate);
  const bool launched = wait_until([&] { return !process_.threads.any_launching(); }, patience);
  return launched && users_are_quiet(patience) ? give_back(release_chunks) : 0;
}

bool ContextPool::users_are_quiet(Time patience) {
  for (Context& other : process_.contexts.live()) {
    bool quiet = !is_used_by(other);
    if (!quiet) other.unless_ending([&] { quiet = other.waiter.quiet(patience); });
    if (!quiet) return false;
  }
  return context.waiter.quiet(patience);
}

[[gnu::noinline]] void ContextPool::trim() {
  context.unless_ending([&] { give_back([&] { return blocks.trim(now()); }); });
}

void ContextPool::shed(Bytes size) {
  // Where frees do not wait, the GPU is seldom quiet soon, and idle chunks would pile up.
  const Time patience = std::chrono::milliseconds(process_.settings.free == settings::FreeMode::fence ? 500 : 2);
  context.unless_ending([&] { give_back_if_quiet(patience, [&] { return blocks.release(size, now()); }); });
}

void ContextPool::make_room() { process_.contexts.release_idle(pinned() ? nullptr : &context.device, pinned()); }

bool ContextPool::release_idle() {
  constexpr Time patience = std::chrono::seconds(30);
  const pool::Pool::Slack slack = blocks.slack();
  const bool others_release = releasing_ > 0;
  const auto release_all = [&] {
    settle_deferred(Waiter::Fence::on_host);
    return blocks.release(std::numeric_limits<Bytes>::max(), now());
  };
  Bytes released = 0;
  if (slack.idle > 0 || slack.has_pending) {
    context.while_alive([&] {
      released = give_back_if_quiet(patience, release_all);
      // During a capture there is no asking whether the GPU is busy, and failing the program is the greater harm.
      if (released == 0 && process_.captures.any()) released = give_back(release_all);
    });
  }
  wait_until([&] { return releasing_ == 0; }, patience);
  // Chunks that were idle and are gone have been given back by another thread, or taken by one.
  return released > 0 || others_release || blocks.slack().idle < slack.idle;
}

Bytes ContextPool::reclaimable() {
  context.unless_ending([&] { settle_deferred(Waiter::Fence::if_finished); });
  return blocks.slack().idle;
}

void ContextPool::tidy() {
  if (reclaimable() == 0) return;
  context.unless_ending([&] {
    const CurrentContext current(process_.driver, context.handle);
    const RelaxedCapture relaxed(process_.driver);
    blocks.set_scarce(scarce_after(0));
    if (blocks.has_unwanted(now())) give_back_if_quiet({}, [&] { return blocks.trim(now()) + blocks.expire(now()); });
  });
}

}  // namespace corral
