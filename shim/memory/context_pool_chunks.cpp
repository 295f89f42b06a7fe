// How a ContextPool gets chunks from the driver, and gives them back.
#include "shim/memory/context.hpp"
#include "shim/process.hpp"
#include "shim/startup.hpp"
#include "shim/wait_until.hpp"

namespace corral {

static_assert(pool::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);

pool::Grant ContextPool::acquire(Bytes size, bool direct) {
  const Driver& driver = process_.driver;
  // Made now, since none can be on a full device.
  if (CUstream made = nullptr; !direct && !pinned() && release_stream_ == nullptr) {
    if (const CUresult result = driver.stream_create(&made, CU_STREAM_NON_BLOCKING)) return {.error = result};
    if (CUstream none = nullptr; !release_stream_.compare_exchange_strong(none, made)) driver.stream_destroy(made);
  }
  const Time start = precise_now();
  Address address = 0;
  void* host = nullptr;
  const CUresult result = pinned() ? driver.host_alloc(&host, size, *pinned_flags_) : driver.mem_alloc(&address, size);
  if (result == CUDA_SUCCESS) acquire_time_ += (precise_now() - start).count();
  return {pinned() ? reinterpret_cast<Address>(host) : address, result};
}

// cuMemFree would wait for the GPU, and hold other threads' launches up meanwhile. A free on an idle stream does
// neither, but takes effect only in a wait for that stream. Pinned memory has no such way back.
void ContextPool::release(std::span<const Address> chunks, Bytes in_all) noexcept {
  const NoCancel no_cancel;
  const Driver& driver = process_.driver;
  const Time start = precise_now();
  // Once the context has ended, the driver may have given these addresses to someone else.
  context.while_alive([&] {
    const CurrentContext current(driver, context.handle);
    const RelaxedCapture relaxed(driver);
    for (const Address chunk : chunks) {
      if (pinned()) {
        driver.host_free(reinterpret_cast<void*>(chunk));
      } else if (driver.mem_free_async(chunk, release_stream_) != CUDA_SUCCESS) {
        driver.mem_free(chunk);
      }
    }
    if (!pinned()) driver.stream_synchronize(release_stream_);
  });
  release_time_ += (precise_now() - start).count();
  guarded([&] { process_.reporter.note_release(*this, in_all); });
}

// The headroom is for other processes, and for what takes memory where no hook can release chunks and try again.
Bytes ContextPool::room() {
  Bytes free = 0;
  Bytes total = 0;
  if (pinned() || process_.driver.mem_info(&free, &total) != CUDA_SUCCESS) return pool::largest_request;
  return free - std::min({free, GiB, total / 16});
}

void ContextPool::make_room() { process_.contexts.release_idle(pinned() ? nullptr : &context.device, pinned()); }

void ContextPool::release_idle() {
  // The driver's frees would have waited for these blocks.
  context.while_alive([&] { settle_deferred(Waiter::Fence::on_host); });
  blocks.release_idle(now());
  // For chunks that other threads are releasing.
  const pool::Account& account = pinned() ? context.device.pinned_account : context.device.account;
  wait_until([&] { return !account.is_releasing(); }, std::chrono::seconds(2));
}

Bytes ContextPool::reclaimable() {
  context.unless_ending([&] { settle_deferred(Waiter::Fence::if_finished); });
  return blocks.slack().idle;
}

void ContextPool::review() {
  context.unless_ending([&] {
    const CurrentContext current(process_.driver, context.handle);
    settle_deferred(Waiter::Fence::if_finished);
    blocks.review(now());
  });
}

}  // namespace corral
