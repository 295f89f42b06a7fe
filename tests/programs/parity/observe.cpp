#include "tests/programs/parity/observe.hpp"

#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <vector>

#include "shim/corral.h"

namespace scenario::parity {
namespace {

constexpr std::chrono::milliseconds soon{30};
constexpr std::chrono::seconds patience{10};

}  // namespace

void show(const std::string& what, long long value) { std::printf("%s: %lld\n", what.c_str(), value); }

void tell(const std::string& what, bool holds) { std::printf("%s: %s\n", what.c_str(), holds ? "yes" : "no"); }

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

void* unhooked(const char* name) {
  const auto find = reinterpret_cast<decltype(&dlsym)>(dlvsym(dlopen("libc.so.6", RTLD_NOW), "dlsym", "GLIBC_2.34"));
  return find(dlopen("libcuda.so.1", RTLD_NOW), name);
}

std::size_t bytes_on_host(const void* block, std::size_t bytes) {
  const auto ask = reinterpret_cast<decltype(&cuPointerGetAttribute)>(unhooked("cuPointerGetAttribute"));
  std::size_t on_host = 0;
  for (std::size_t offset = 0; offset < bytes; offset += 2 * mib) {
    unsigned type = 0;  // The question fails in the middle of a move.
    ask(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address_of(block) + offset);
    on_host += type == CU_MEMORYTYPE_DEVICE ? 0 : 2 * mib;
  }
  return on_host;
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

CUgreenCtx create_green_context() {
  CUdevResource whole{};
  CUdevResource part{};
  CUdevResource rest{};
  unsigned parts = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  must(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  must(cuDevSmResourceSplitByCount(&part, &parts, &whole, &rest, 0, 16));
  must(cuDevResourceGenerateDesc(&description, &part, 1));
  must(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  return green;
}

BusyStream::BusyStream(cudaStream_t stream) : stream_(stream) {
  must(cudaHostAlloc(reinterpret_cast<void**>(&signals_), sizeof *signals_, cudaHostAllocPortable));
  *signals_ = {};
  stopper_ = std::thread([this] {
    std::unique_lock held(lock_);
    changed_.wait_for(held, patience, [this] { return destroyed_ || letting_go_; });
    changed_.wait_for(held, soon, [this] { return destroyed_; });
    __atomic_store_n(&signals_->stop, 1, __ATOMIC_RELEASE);
  });
  must(launch_until(&signals_->stop, stream));
  must(launch_fill(&signals_->finished, 1, 1, 0, stream));
}

void BusyStream::let_go_soon() const {
  must(finished());
  const std::lock_guard held(lock_);
  letting_go_ = true;
  changed_.notify_one();
}

BusyStream::~BusyStream() {
  {
    const std::lock_guard held(lock_);
    destroyed_ = true;
  }
  changed_.notify_one();
  stopper_.join();
  must(cudaStreamSynchronize(stream_));
  must(cudaFreeHost(signals_));
}

// The read races with the GPU's write on purpose.
__attribute__((no_sanitize("thread"), noinline)) bool BusyStream::finished() const {
  return *static_cast<const volatile unsigned char*>(&signals_->finished) != 0;
}

}  // namespace scenario::parity
