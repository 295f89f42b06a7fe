#include "shim/backing/backing.hpp"

#include "base/no_cancel.hpp"
#include "host/startup.hpp"
#include "shim/system/log.hpp"

namespace corral {
static_assert(pool::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);

pool::Grant Backing::acquire(Bytes size, bool direct, pool::Tag asker) {
  const Time start = precise_now();
  Permit permit(fills_device() ? &context_.device : nullptr);
  if (pool::driver_size(size) > permit.left()) return {0, CUDA_ERROR_OUT_OF_MEMORY};
  Address address = 0;
  const CUresult result = allocate(address, size, direct, asker);
  if (result != CUDA_SUCCESS) return {0, result};
  permit.keep();
  acquire_time_ += (precise_now() - start).count();
  return {address};
}

void Backing::counted() noexcept {
  if (fills_device()) Permit::end_kept(context_.device);
}

void Backing::release(const pool::Release& idle) noexcept {
  const NoCancel no_cancel;
  const Time start = precise_now();
  context_.while_alive([&] {
    if (idle.is_stale()) return;
    const CurrentContext current(driver_, context_.handle);
    const RelaxedCapture relaxed(driver_);
    free_chunks(idle);
  });
  release_time_ += (precise_now() - start).count();
  guarded([&] { on_release(idle.bytes); });
}

CUresult DeviceBacking::make_stream() {
  if (CUstream made = nullptr; stream_ == nullptr) {
    if (const CUresult result = driver_.stream_create(&made, CU_STREAM_NON_BLOCKING)) return result;
    if (CUstream none = nullptr; !stream_.compare_exchange_strong(none, made)) driver_.stream_destroy(made);
  }
  return CUDA_SUCCESS;
}

CUresult DeviceBacking::allocate(Address& address, Bytes size, bool direct, pool::Tag /*asker*/) {
  // Made now, since none can be on a full device.
  if (const CUresult result = direct ? CUDA_SUCCESS : make_stream()) return result;
  return driver_.mem_alloc(&address, size);
}

// cuMemFree would wait for the GPU, and hold other threads' launches up meanwhile. A free on an idle stream does
// neither, but takes effect only in a wait for that stream.
void DeviceBacking::free_chunks(const pool::Release& idle) {
  if (!context_.waiter.has_finished(idle.latest_free)) context_.waiter.share_single_stream();
  for (const Address chunk : idle.chunks) {
    if (driver_.mem_free_async(chunk, stream_) != CUDA_SUCCESS) driver_.mem_free(chunk);
  }
  driver_.stream_synchronize(stream_);
}

// The headroom is for other processes, and for what takes memory where no hook can release chunks and try again.
Bytes DeviceBacking::room() {
  const std::optional<DeviceMemory> memory = context_.device.memory(driver_);
  if (!memory) return pool::largest_request;
  return memory->available - std::min({memory->available, GiB, memory->total / 16});
}

void DeviceBacking::fill(Address address, Bytes size, unsigned char value) {
  const RelaxedCapture relaxed(driver_);
  CUstream stream = nullptr;
  if (driver_.stream_create(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) return;
  driver_.memset_async(address, value, size, stream);
  driver_.stream_synchronize(stream);
  driver_.stream_destroy(stream);
}

}  // namespace corral
