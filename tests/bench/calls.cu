// What single calls cost, in nanoseconds: `calls ALLOCATOR [GROUP [HOLES]]`.
#include <cuda.h>
#include <cuda_runtime.h>

#include <atomic>
#include <cub/util_allocator.cuh>
#include <string_view>
#include <thread>
#include <utility>

#include "examples/check.hpp"
#include "tests/bench/launch_switch.hpp"
#include "tests/bench/profile.hpp"
#include "tests/bench/timing.hpp"

#if __has_include(<rmm/mr/device/pool_memory_resource.hpp>)
#define HAS_RMM
#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>
#endif

namespace {

using bench::nanoseconds;
using bench::report;
using bench::sample;
using bench::time_calls;

constexpr std::size_t MiB = 1 << 20;

__global__ void nothing() {}

struct Plain {
  void* allocate(std::size_t size) {
    void* block = nullptr;
    check(cudaMalloc(&block, size));
    return block;
  }
  void deallocate(void* block, std::size_t) { check(cudaFree(block)); }
};

struct StreamOrdered {
  StreamOrdered() {
    cudaMemPool_t pool = nullptr;
    std::uint64_t keep_everything = UINT64_MAX;
    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything));
  }
  void* allocate(std::size_t size) {
    void* block = nullptr;
    check(cudaMallocAsync(&block, size, nullptr));
    return block;
  }
  void deallocate(void* block, std::size_t) { check(cudaFreeAsync(block, nullptr)); }
};

struct Cub {
  cub::CachingDeviceAllocator cache{2, 8, 31};

  void* allocate(std::size_t size) {
    void* block = nullptr;
    check(cache.DeviceAllocate(&block, size));
    return block;
  }
  void deallocate(void* block, std::size_t) { check(cache.DeviceFree(block)); }
};

/// No pool: what a free that waits must ask of the driver anyway.
struct WaitOnly {
  void* allocate(std::size_t) { return nullptr; }
  void deallocate(void*, std::size_t) { check(cuCtxSynchronize()); }
};

template <class Allocator>
auto pair_of(Allocator& allocator, std::size_t size) {
  return [&allocator, size] { allocator.deallocate(allocator.allocate(size), size); };
}

template <class Allocator>
auto pair_around_launch(Allocator& allocator, std::size_t size) {
  return [&allocator, size] {
    void* block = allocator.allocate(size);
    nothing<<<1, 1>>>();
    allocator.deallocate(block, size);
  };
}

template <class Allocator>
auto mixed_pairs(Allocator& allocator) {
  return [&allocator] {
    constexpr std::size_t sizes[] = {256, 4 * MiB, 64 << 10, 16 * MiB};
    void* blocks[4];
    for (int index = 0; index < 4; ++index) blocks[index] = allocator.allocate(sizes[index]);
    for (int index = 0; index < 4; ++index) allocator.deallocate(blocks[index], sizes[index]);
  };
}

template <class Allocator>
void pairs(Allocator& allocator) {
  allocator.allocate(256);  // The driver keeps a page of small allocations only while one is live.
  time_calls("four pairs of mixed sizes, overlapping", mixed_pairs(allocator));
  for (const auto& [name, size] : {std::pair<const char*, std::size_t>{"256 B", 256},
                                   {"64 KiB", 64 << 10},
                                   {"4 MiB", 4 * MiB},
                                   {"64 MiB", 64 * MiB},
                                   {"1 GiB", 1024 * MiB}}) {
    time_calls(std::string("pair, ") + name, pair_of(allocator, size));
  }
  time_calls("pair, 4 MiB, around a launch", pair_around_launch(allocator, 4 * MiB));
  cudaStream_t second = nullptr;
  check(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  nothing<<<1, 1, 0, second>>>();
  time_calls("four pairs of mixed sizes, with two streams", mixed_pairs(allocator));
}

template <class Allocator>
void profile_pairs(Allocator& allocator) {
  bench::profile("pair, 64 KiB", pair_of(allocator, 64 << 10));
  bench::profile("pair, 64 MiB", pair_of(allocator, 64 * MiB));
  bench::profile("pair, 4 MiB, around a launch", pair_around_launch(allocator, 4 * MiB));
}

/// The holes are too small for the block that is timed.
template <class Allocator>
void holes(Allocator& allocator, std::size_t count) {
  std::vector<void*> blocks(2 * count + 1);
  for (void*& block : blocks) block = allocator.allocate(512);
  for (std::size_t index = 1; index < blocks.size(); index += 2) allocator.deallocate(blocks[index], 512);
  time_calls("pair, 1 KiB", pair_of(allocator, 1024));
}

/// Wall time over all the calls that the threads make together.
template <class Action>
double time_on_threads(int thread_count, Action action) {
  constexpr int calls = 2000;
  std::atomic<int> ready{0};
  std::atomic<double> start{0};
  std::vector<std::thread> threads;
  while (threads.size() < thread_count) {
    threads.emplace_back([&] {
      check(cudaSetDevice(0));
      action();
      if (++ready == thread_count) start = nanoseconds();
      while (start == 0) std::this_thread::yield();
      for (int call = 0; call < calls; ++call) action();
    });
  }
  for (std::thread& thread : threads) thread.join();
  return (nanoseconds() - start) / (thread_count * calls);
}

template <class Allocator>
void threads(Allocator& allocator) {
  constexpr int turns = 7;
  const auto crowd = [&] { return time_on_threads(16, pair_of(allocator, 64 << 10)); };
  const auto workers = [&] { return time_on_threads(4, pair_around_launch(allocator, 64 << 10)); };
  sample("pair, 64 KiB, on 16 threads", crowd, turns);
  sample("pair, 64 KiB, around a launch, on 4 threads", workers, turns);
}

void other_calls() {
  const auto launch = [] { nothing<<<1, 1>>>(); };
  time_calls("launch", launch);
  bench::LaunchSwitch ways;
  sample("launch, the hook's part", [&] { return ways.time_added_by(ways.preloaded, launch); });
  sample("launch, an empty hook's part", [&] { return ways.time_added_by(ways.empty_hook, launch); });
  time_calls("cudaSetDevice", [] { check(cudaSetDevice(0)); });
  time_calls("event pair", [] {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event));
    check(cudaEventDestroy(event));
  });
}

/// What a pool cannot do without, on an idle GPU.
void driver_calls() {
  CUcontext context = nullptr;
  CUevent event = nullptr;
  check(cuCtxGetCurrent(&context));
  check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  time_calls("cuCtxSynchronize", [] { check(cuCtxSynchronize()); });
  time_calls("cuCtxRecordEvent", [&] { check(cuCtxRecordEvent(context, event)); });
  time_calls("cuCtxRecordEvent and cuEventQuery", [&] {
    check(cuCtxRecordEvent(context, event));
    check(cuEventQuery(event));
  });
  time_calls("cuCtxRecordEvent and cuCtxWaitEvent", [&] {
    check(cuCtxRecordEvent(context, event));
    check(cuCtxWaitEvent(context, event));
  });
}

/// No pool can gain here, and none should lose.
void without_reuse() {
  Plain plain;
  std::size_t size = 8 * MiB;
  sample(
      "pair, of a size that only grows",
      [&] {
        constexpr int pairs = 8;
        plain.deallocate(plain.allocate(size += 2 * MiB), 0);
        const double start = nanoseconds();
        for (int pair = 0; pair < pairs; ++pair) plain.deallocate(plain.allocate(size += 2 * MiB), 0);
        return (nanoseconds() - start) / pairs;
      },
      61);
}

/// Whichever contender comes first fills it.
void nearly_full() {
  Plain plain;
  std::size_t unused = 0, total = 0;
  check(cudaMemGetInfo(&unused, &total));
  if (unused > 1024 * MiB) plain.allocate(unused - 768 * MiB);
  time_calls("pair, 64 MiB, on a device that is nearly full", pair_of(plain, 64 * MiB));
}

double processor_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

/// Long enough for several reports to be written meanwhile. Its mean pair would show the machine's noise, not them.
void busy() {
  constexpr double seconds = 4, stall = 5e3;
  Plain plain;
  for (int block = 0; block < 100'000; ++block) plain.allocate(512);
  const auto other_threads = [] {
    return processor_time(CLOCK_PROCESS_CPUTIME_ID) - processor_time(CLOCK_THREAD_CPUTIME_ID);
  };
  const double others_before = other_threads(), start = nanoseconds();
  double longest = 0, stalled = 0;
  for (double latest = start; latest - start < seconds * 1e9;) {
    plain.deallocate(plain.allocate(1024), 1024);
    const double before = std::exchange(latest, nanoseconds());
    longest = std::max(longest, latest - before);
    if (latest - before > stall) stalled += latest - before;
  }
  const double others = other_threads() - others_before;
  report("longest pair", longest);
  report("in pairs over 5 µs, each second", stalled / seconds);
  report("other threads' processor time, each second", others / seconds);
}

template <class Allocator>
void measure(Allocator& allocator, std::string_view group, std::size_t hole_count) {
  bench::end_turn("ready");
  if (group == "pairs") pairs(allocator);
  if (group == "profile") profile_pairs(allocator);
  if (group == "holes") holes(allocator, hole_count);
  if (group == "threads") threads(allocator);
  if (group == "driver") driver_calls();
  if (group == "other") other_calls();
  if (group == "growing") without_reuse();
  if (group == "full") nearly_full();
  if (group == "busy") busy();
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 2) return 2;
  const std::string_view allocator = arguments[1];
  const std::string_view group = count > 2 ? arguments[2] : "";
  const std::size_t hole_count = count > 3 ? std::stoul(arguments[3]) : 0;
  check(cudaSetDevice(0));
  if (allocator == "plain") measure(*new Plain, group, hole_count);
  if (allocator == "async") measure(*new StreamOrdered, group, hole_count);
  if (allocator == "cub") measure(*new Cub, group, hole_count);
  if (allocator == "wait") measure(*new WaitOnly, group, hole_count);
#ifdef HAS_RMM
  using RmmPool = rmm::mr::pool_memory_resource<rmm::mr::cuda_memory_resource>;
  if (allocator == "rmm") measure(*new RmmPool(new rmm::mr::cuda_memory_resource, 2048 * MiB), group, hole_count);
#endif
}
