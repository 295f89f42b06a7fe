// What another thread or context does meanwhile must not change what a malloc or free does.

#include <atomic>
#include <chrono>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::bystanders {

/// Calls `round(number)` up to `most` times, but for no longer than a second or so.
void repeat(int most, const std::function<void(int)>& round) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (int number = 0; number < most && (number < 3 || std::chrono::steady_clock::now() < end); ++number) round(number);
}

/// Runs `body` while another thread calls `disturb` over and over.
void beside(const std::function<void()>& disturb, const std::function<void()>& body) {
  std::atomic<bool> done{false};
  std::thread bystander([&] {
    while (!done) disturb();
  });
  body();
  done = true;
  bystander.join();
}

/// The caller has retained the device's primary context.
void beside_releases(int device, const std::function<void()>& body) {
  const auto retain_and_release = [&] {
    CUcontext context = nullptr;
    must(cuDevicePrimaryCtxRetain(&context, device));
    must(cuDevicePrimaryCtxRelease(device));
  };
  beside(retain_and_release, body);
}

/// Gives GPU 1 access to GPU 0's memory, and leaves it current.
void make_peers() {
  must(cudaSetDevice(0));
  must(cudaSetDevice(1));
  must(cudaDeviceEnablePeerAccess(0, 0));
}

void launch_racing_malloc() {
  constexpr int most_rounds = 100;
  int* flags = nullptr;
  must(cudaMallocHost(reinterpret_cast<void**>(&flags), most_rounds * sizeof *flags));
  std::fill_n(flags, most_rounds, 0);
  cudaStream_t stream = independent_stream();
  { const BusyStream loads_the_kernel; }

  std::atomic<int> begun{-1};
  std::atomic<int> launched{-1};
  std::thread launcher([&] {
    must(cudaSetDevice(0));
    for (int round = 0;; launched = round++) {
      while (begun < round) std::this_thread::yield();
      if (begun == most_rounds) return;
      const auto moment = std::chrono::steady_clock::now() + std::chrono::microseconds(round);
      while (std::chrono::steady_clock::now() < moment) continue;
      must(launch_until(&flags[round], stream));
    }
  });
  repeat(most_rounds, [&](int round) {
    // A pool is left with many idle chunks, which it may want to give back for the large block.
    std::vector<char*> small(100);
    for (char*& block : small) block = allocate(mib);
    for (char* block : small) must(cudaFree(block));
    begun = round;
    char* large = allocate((300 + 2 * round) * mib);
    __atomic_store_n(&flags[round], 1, __ATOMIC_RELEASE);
    while (launched < round) std::this_thread::yield();
    must(cudaFree(large));
  });
  begun = most_rounds;
  launcher.join();
  show("synchronize", cudaDeviceSynchronize());
}

/// Allocates most of the GPU over and over, in sizes that need each other's memory.
void show_failures_when_nearly_full() {
  const std::size_t free_bytes = free_memory();
  int failures = 0;
  repeat(2000, [&](int round) {
    void* block = nullptr;
    failures += cudaMalloc(&block, free_bytes / 10 * (6 + round % 2 * 2)) == cudaSuccess ? 0 : 1;
    must(cudaFree(block));
  });
  show("failures", failures);
}

void room_beside_releases() {
  must(cudaSetDevice(0));
  beside_releases(0, show_failures_when_nearly_full);
}

void room_beside_captures() {
  cudaStream_t stream = independent_stream();
  beside(
      [&] {
        must(cudaSetDevice(0));
        cudaGraph_t graph = nullptr;
        must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        must(cudaStreamEndCapture(stream, &graph));
        must(cudaGraphDestroy(graph));
      },
      show_failures_when_nearly_full);
}

void room_beside_busy_gpu() {
  const std::size_t free_bytes = free_memory();
  for (int round = 0; round < 4; ++round) must(cudaFree(allocate(free_bytes / 10 * 6)));
  must(cudaSetDevice(1));
  must(cudaFree(allocate(mib)));
  const BusyStream busy;
  must(cudaSetDevice(0));
  void* block = nullptr;
  show("cudaMallocAsync", cudaMallocAsync(&block, free_bytes / 10 * 8, nullptr));
  tell("waited", busy.finished());
}

void peer_beside_releases() {
  make_peers();
  cudaStream_t on_peer = independent_stream();
  bool intact = true;
  beside_releases(1, [&] {
    repeat(30, [&](int) {
      must(cudaSetDevice(0));
      char* block = allocate(4 * kib);
      must(cudaSetDevice(1));
      must(launch_fill(block, 4 * kib, 0xee, 3, on_peer));
      must(cudaSetDevice(0));
      must(cudaFree(block));
      block = allocate_filled(4 * kib, 1);
      must(cudaStreamSynchronize(on_peer));
      intact &= holds(block, 4 * kib, 1);
      must(cudaFree(block));
    });
  });
  tell("next owners intact", intact);
}

void busy_peer() {
  make_peers();
  must(cudaSetDevice(0));
  must(cudaFree(allocate(100 * mib)));
  must(cudaSetDevice(1));
  const BusyStream busy;
  must(cudaSetDevice(0));
  allocate(300 * mib);
  tell("allocation waited", busy.finished());
}

void former_peer() {
  make_peers();
  must(cudaDeviceDisablePeerAccess(0));
  const BusyStream busy;
  must(cudaSetDevice(0));
  must(cudaFree(allocate(mib)));
  tell("free waited", busy.finished());
}

void pinned_free_beside_busy_context() {
  for (const std::size_t bytes : {kib, 4 * mib}) {
    void* block = nullptr;
    must(cudaMallocHost(&block, bytes));
    CUcontext other = nullptr;
    must(cuCtxCreate(&other, nullptr, 0, 0));
    {
      const BusyStream busy;
      must(cuCtxPopCurrent(nullptr));
      show("free", cudaFreeHost(block));
      tell("waited", busy.finished());
      must(cuCtxPushCurrent(other));
    }
    must(cuCtxDestroy(other));
  }
}

const Registration registrations[] = {
    {"parity/launch-racing-malloc", launch_racing_malloc},
    {"parity/room-beside-releases", room_beside_releases},
    {"parity/room-beside-captures", room_beside_captures},
    {"parity/two-gpus/room-beside-busy-gpu", room_beside_busy_gpu},
    {"parity/two-gpus/peer-beside-releases", peer_beside_releases},
    {"parity/two-gpus/busy-peer", busy_peer},
    {"parity/two-gpus/former-peer", former_peer},
    {"parity/pinned-free-beside-busy-context", pinned_free_beside_busy_context},
};

}  // namespace scenario::parity::bystanders
