#include "shim/backing/backing.hpp"

#include <cstring>

#include "base/no_cancel.hpp"
#include "host/startup.hpp"
#include "shim/system/log.hpp"

namespace corral {
namespace {

static_assert(pool::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);

class PinnedBacking final : public Backing {
 public:
  PinnedBacking(const Driver& driver, Context& context, unsigned flags) : Backing(driver, context), flags_(flags) {}

 private:
  CUresult allocate(Address& address, Bytes size, bool /*direct*/, pool::Tag /*asker*/) override {
    void* host = nullptr;
    const CUresult result = driver_.host_alloc(&host, size, flags_);
    address = reinterpret_cast<Address>(host);
    return result;
  }

  void free_chunks(std::span<const Address> chunks) override {
    for (const Address chunk : chunks) free(chunk);
  }

  Bytes room() override { return pool::largest_request; }
  CUresult free(Address address) override { return driver_.host_free(reinterpret_cast<void*>(address)); }

  // The driver's free of plain pinned memory does not wait for a bystander on the same GPU. Where it has not been
  // measured, it is taken to wait: for other GPUs, for the caller's context, and for every context if the memory is
  // portable.
  bool is_used_by(const Context& other) const override {
    return &other.device != &context_.device || (flags_ & CU_MEMHOSTALLOC_PORTABLE) != 0 ||
           other.handle == driver_.current();
  }

  void fill(Address address, Bytes size, unsigned char value) override {
    std::memset(reinterpret_cast<void*>(address), value, size);
  }

  const unsigned flags_;
};

}  // namespace

pool::Grant Backing::acquire(Bytes size, bool direct, pool::Tag asker) {
  const Time start = precise_now();
  Address address = 0;
  const CUresult result = allocate(address, size, direct, asker);
  if (result == CUDA_SUCCESS) acquire_time_ += (precise_now() - start).count();
  return {address, result};
}

void Backing::release(std::span<const Address> chunks, Bytes in_all) noexcept {
  const NoCancel no_cancel;
  const Time start = precise_now();
  // Once the context has ended, the driver may have given these addresses to someone else.
  context_.while_alive([&] {
    const CurrentContext current(driver_, context_.handle);
    const RelaxedCapture relaxed(driver_);
    free_chunks(chunks);
  });
  release_time_ += (precise_now() - start).count();
  guarded([&] { on_release(in_all); });
}

CUresult DeviceBacking::allocate(Address& address, Bytes size, bool direct, pool::Tag /*asker*/) {
  // Made now, since none can be on a full device.
  if (CUstream made = nullptr; !direct && stream_ == nullptr) {
    if (const CUresult result = driver_.stream_create(&made, CU_STREAM_NON_BLOCKING)) return result;
    if (CUstream none = nullptr; !stream_.compare_exchange_strong(none, made)) driver_.stream_destroy(made);
  }
  return driver_.mem_alloc(&address, size);
}

// cuMemFree would wait for the GPU, and hold other threads' launches up meanwhile. A free on an idle stream does
// neither, but takes effect only in a wait for that stream.
void DeviceBacking::free_chunks(std::span<const Address> chunks) {
  for (const Address chunk : chunks) {
    if (driver_.mem_free_async(chunk, stream_) != CUDA_SUCCESS) driver_.mem_free(chunk);
  }
  driver_.stream_synchronize(stream_);
}

// The headroom is for other processes, and for what takes memory where no hook can release chunks and try again.
Bytes DeviceBacking::room() {
  Bytes unused = 0, total = 0;
  if (driver_.mem_info(&unused, &total) != CUDA_SUCCESS) return pool::largest_request;
  return unused - std::min({unused, GiB, total / 16});
}

void DeviceBacking::fill(Address address, Bytes size, unsigned char value) {
  const RelaxedCapture relaxed(driver_);
  CUstream stream = nullptr;
  if (driver_.stream_create(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) return;
  driver_.memset_async(address, value, size, stream);
  driver_.stream_synchronize(stream);
  driver_.stream_destroy(stream);
}

std::unique_ptr<Backing> pinned_backing(const Driver& driver, Context& context, unsigned flags) {
  return std::make_unique<PinnedBacking>(driver, context, flags);
}

}  // namespace corral
