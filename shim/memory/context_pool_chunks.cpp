// How a ContextPool gets chunks from the driver, and when it gives them back.
#include <list>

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
void ContextPool::give_back(auto release_chunks) {
  Bytes released = 0;
  {
    const CurrentContext current(process_.driver, context.handle);
    const RelaxedCapture relaxed(process_.driver);
    ++releasing_;
    released = release_chunks();
    --releasing_;
  }
  if (released > 0) guarded([&] { process_.reporter.note_release(*this, released); });
}

/// For anywhere but inside a free: the driver's free must find nothing to wait for. Gives up after `patience`, or at
/// once if some work has been running for that long already.
///
/// Launches are held back only briefly at first, since a running kernel may be waiting for one of them; and for twice
/// as long each time, since a GPU that is kept busy never goes idle otherwise.
void ContextPool::give_back_when_quiet(Time patience, auto release_chunks) {
  // During a capture there is no asking whether the GPU is busy. If it lasts, failing the program is the greater harm.
  const Time stop_asking = precise_now() + std::chrono::seconds(1);
  Time closing = std::chrono::microseconds(500);
  const auto attempt = [&] {
    if (const Time running = longest_running(); running > Time{}) return running >= patience;
    if (!process_.captures.any()) return give_back_if_quiet(closing = std::min(2 * closing, patience), release_chunks);
    if (precise_now() < stop_asking) return false;
    give_back(release_chunks);
    return true;
  };
  const auto settled = [&] {
    bool done = context.gone();
    context.unless_ending([&] { done = attempt(); });
    return done;
  };
  wait_until(settled, patience);
}

bool ContextPool::give_back_if_quiet(Time closing, auto release_chunks) {
  const std::vector<Context*> contexts = users();
  std::list<LaunchGate::Closed> gates;
  for (Context* user : contexts) gates.emplace_back(user->launch_gate);
  for (Context* user : contexts) {
    bool quiet = user->gone();
    if (wait_until([&] { return !process_.threads.any_launching(user->launch_gate); }, closing)) {
      user->unless_ending([&] { quiet = user->waiter.quiet(closing); });
    }
    if (!quiet) return false;
  }
  give_back(release_chunks);
  return true;
}

/// The contexts that the driver's free of a chunk waits for.
std::vector<Context*> ContextPool::users() const {
  std::vector<Context*> contexts{&context};
  for (Context& other : process_.contexts.live()) {
    if (is_used_by(other)) contexts.push_back(&other);
  }
  return contexts;
}

Time ContextPool::longest_running() {
  Time longest{};
  for (Context* user : users()) user->unless_ending([&] { longest = std::max(longest, user->waiter.still_running()); });
  return longest;
}

[[gnu::noinline]] void ContextPool::trim() {
  context.unless_ending([&] { give_back([&] { return blocks.trim(now()); }); });
}

void ContextPool::shed(Bytes size) {
  // Where frees do not wait, the GPU is seldom quiet soon, and idle chunks would pile up.
  const Time patience = std::chrono::milliseconds(process_.settings.free == settings::FreeMode::fence ? 500 : 2);
  give_back_when_quiet(patience, [&] { return blocks.release(size, now()); });
}

void ContextPool::make_room() { process_.contexts.release_idle(pinned() ? nullptr : &context.device, pinned()); }

void ContextPool::release_idle() {
  constexpr Time patience = std::chrono::seconds(30);
  if (const pool::Pool::Slack slack = blocks.slack(); slack.idle > 0 || slack.has_pending) {
    give_back_when_quiet(patience, [&] {
      settle_deferred(Waiter::Fence::on_host);
      return blocks.release(std::numeric_limits<Bytes>::max(), now());
    });
  }
  wait_until([&] { return releasing_ == 0; }, patience);  // For chunks that another thread is giving back.
}

Bytes ContextPool::reclaimable() {
  context.unless_ending([&] { settle_deferred(Waiter::Fence::if_finished); });
  return blocks.slack().idle;
}

void ContextPool::tidy() {
  const Tidying::Round round(context.device.tidying);
  if (reclaimable() == 0) return;
  context.unless_ending([&] {
    const CurrentContext current(process_.driver, context.handle);
    const RelaxedCapture relaxed(process_.driver);
    blocks.set_scarce(scarce_after(0));
  });
  if (blocks.has_unwanted(now())) give_back_when_quiet({}, [&] { return blocks.trim(now()) + blocks.expire(now()); });
}

}  // namespace corral
