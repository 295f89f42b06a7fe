#include "tests/programs/parity/observe.hpp"

#include <chrono>
#include <cstdio>
#include <cstring>
#include <vector>

#include "shim/corral.h"

namespace scenario::parity {
namespace {

constexpr int brief_milliseconds = 30;
constexpr std::chrono::seconds patience{10};

}  // namespace

void show(const std::string& what, long long value) { std::printf("%s: %lld\n", what.c_str(), value); }

void tell(const std::string& what, bool holds) { std::printf("%s: %s\n", what.c_str(), holds ? "yes" : "no"); }

bool has_two_gpus() {
  int count = 0;
  must(cudaGetDeviceCount(&count));
  if (count < 2) std::puts("skipped: needs two GPUs");
  return count >= 2;
}

std::size_t free_memory() {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  must(cudaMemGetInfo(&free_bytes, &total_bytes));
  return free_bytes;
}

char* allocate(std::size_t bytes) {
  void* block = nullptr;
  must(cudaMalloc(&block, bytes));
  return static_cast<char*>(block);
}

void churn_until_shared() {
  constexpr std::size_t largest = 256 * mib;
  // Slow calls earn less, so on a crowded machine it takes more passes.
  std::uint64_t trappable = 0;
  for (int pass = 0; pass < 10 && trappable == 0; ++pass) {
    for (std::size_t bytes = largest; bytes > 32 * mib; bytes -= 2 * mib) {
      must(cudaFree(allocate(bytes)));
      must(cudaFree(allocate(largest)));
    }
    if (corral_stat(0, "trappable_bytes.peak", &trappable) != 0) return;
  }
}

char* allocate_filled(std::size_t bytes, unsigned char value) {
  char* block = allocate(bytes);
  must(cudaMemset(block, value, bytes));
  must(cudaStreamSynchronize(nullptr));
  return block;
}

bool holds(const void* block, std::size_t bytes, unsigned char value) {
  std::vector<unsigned char> copy(bytes, static_cast<unsigned char>(~value));
  must(cudaMemcpy(copy.data(), block, bytes, cudaMemcpyDefault));
  return copy.front() == value && std::memcmp(copy.data(), copy.data() + 1, bytes - 1) == 0;
}

bool has_range(const void* inside, const void* base, std::size_t bytes) {
  CUdeviceptr found_base = 0;
  std::size_t found_bytes = 0;
  return cuMemGetAddressRange(&found_base, &found_bytes, address_of(inside)) == CUDA_SUCCESS &&
         found_base == address_of(base) && found_bytes == bytes;
}

cudaStream_t independent_stream() {
  cudaStream_t stream = nullptr;
  must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void on_another_thread(const std::function<void()>& body) {
  std::thread([&] {
    must(cudaSetDevice(0));
    body();
  }).join();
}

BusyStream::BusyStream(Length length, cudaStream_t stream) : stream_(stream) {
  must(cudaHostAlloc(reinterpret_cast<void**>(&signals_), sizeof *signals_, cudaHostAllocPortable));
  *signals_ = {};
  if (length == until_destroyed) {
    stopper_ = std::thread([this] {
      std::unique_lock held(lock_);
      destroyed_changed_.wait_for(held, patience, [this] { return destroyed_; });
      __atomic_store_n(&signals_->stop, 1, __ATOMIC_RELEASE);
    });
    must(launch_until(&signals_->stop, stream));
  }
  must(launch_fill(&signals_->finished, 1, 1, length == briefly ? brief_milliseconds : 0, stream));
}

BusyStream::~BusyStream() {
  {
    const std::lock_guard held(lock_);
    destroyed_ = true;
  }
  destroyed_changed_.notify_one();
  if (stopper_.joinable()) stopper_.join();
  must(cudaStreamSynchronize(stream_));
  must(cudaFreeHost(signals_));
}

// The read races with the GPU's write on purpose.
__attribute__((no_sanitize("thread"), noinline)) bool BusyStream::finished() const {
  return *static_cast<const volatile unsigned char*>(&signals_->finished) != 0;
}

}  // namespace scenario::parity
