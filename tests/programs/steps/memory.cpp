// Verbs that allocate and free.

#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <fstream>

#include "tests/programs/steps/script.hpp"

namespace scenario::steps {
namespace {

std::mutex blocks_lock;

/// Never destroyed: steps may still run during exit.
std::deque<Block>& blocks() {
  static auto* const kept = new std::deque<Block>;
  return *kept;
}

/// A size may be a percentage of the memory that is free now.
std::size_t size_of(const Step& step) {
  return step.value.ends_with('%') ? parity::free_memory() / 100 * step.number : step.number;
}

void allocate_block(const Step& step) {
  Block block{.bytes = size_of(step)};
  must(cudaMalloc(&block.start, block.bytes));
  keep(block);
}

void try_to_allocate(const Step& step) {
  Block block{.bytes = size_of(step)};
  show("malloc", cudaMalloc(&block.start, block.bytes));
  if (block.start) keep(block);
}

void allocate_pitched(const Step& step) {
  Block block;
  must(cudaMallocPitch(&block.start, &block.bytes, step.number, 1));
  keep(block);
}

void allocate_pinned(const Step& step) {
  Block block{.bytes = step.number};
  must(cudaMallocHost(&block.start, block.bytes));
  keep(block);
}

void allocate_managed(const Step& step) {
  Block block{.bytes = step.number};
  must(cudaMallocManaged(&block.start, block.bytes));
  keep(block);
}

void allocate_in_stream_order(const Step& step) {
  Block block{.bytes = step.number};
  must(cudaMallocAsync(&block.start, block.bytes, nullptr));
  keep(block);
}

/// 64 MiB from a new stream-ordered pool: `from-pool=host` or `from-pool=managed`.
void allocate_from_pool(const Step& step) {
  const bool on_host = step.value == "host";
  const CUmemPoolProps properties{.allocType = on_host ? CU_MEM_ALLOCATION_TYPE_PINNED : CU_MEM_ALLOCATION_TYPE_MANAGED,
                                  .location = {CU_MEM_LOCATION_TYPE_HOST}};
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  must(cuMemPoolCreate(&pool, &properties));
  must(cuMemAllocFromPoolAsync(&address, 64 * parity::mib, pool, nullptr));
  keep({reinterpret_cast<void*>(address), 64 * parity::mib});
}

void create_host_pages(const Step& step) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_HOST}};
  CUmemGenericAllocationHandle handle = 0;
  must(cuMemCreate(&handle, step.number, &properties, 0));
}

/// Exports each block of the body's making, and frees all but every 32nd.
void export_frames(const Step& step) {
  for (std::size_t frame = 0; frame < step.number; ++frame) {
    step.run_body();
    cudaIpcMemHandle_t handle;
    must(cudaIpcGetMemHandle(&handle, latest_block().start));
    if (frame % 32 != 0) must(cudaFree(take_block()));
  }
}

void free_block(const Step&) { must(cudaFree(take_block())); }

/// Leaves the block on the stack, so that it can be freed again. The value is an offset into it.
void try_to_free(const Step& step) { show("free", cudaFree(static_cast<char*>(latest_block().start) + step.number)); }

/// Frees the oldest block and keeps the one after it, which leaves a hole.
void make_hole(const Step&) {
  must(cudaFree(take_block(true)));
  take_block(true);
}

/// Allocates and frees for ever, through the process's exit, when calls begin to fail.
void churn(const Step&) {
  for (std::size_t round = 0;; ++round) {
    void* start = nullptr;
    if (cudaMalloc(&start, std::size_t{1} << round % 24) == cudaSuccess) cudaFree(start);
  }
}

/// The signal's handler calls exit, and an exit handler frees the latest block.
void exit_and_free_on(int signal) {
  must(on_exit([](int, void* block) { show("free at exit", cudaFree(block)); }, take_block()));
  std::signal(signal, [](int) { std::exit(7); });  // NOLINT(bugprone-signal-handler)
}

/// That happens at some moment of a loop of small pairs.
void exit_inside_loop(const Step&) {
  exit_and_free_on(SIGALRM);
  for (long round = 0;; ++round) {
    if (round == 1000) ualarm(5000, 0);
    must(cudaFree(parity::allocate(1024)));
  }
}

/// Or in the middle of a cudaMalloc. Needs interrupting-malloc.
void exit_inside_malloc(const Step&) {
  exit_and_free_on(SIGINT);
  reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "raise_in_next_malloc"))(SIGINT);
  for (void* start = nullptr;;) must(cudaMalloc(&start, 1));
}

/// Finds the driver's free as a program built for a later CUDA would.
void free_with_newest_variant(const Step&) {
  int version = 0;
  decltype(&cuMemFree) newest = nullptr;
  must(cuDriverGetVersion(&version));
  must(cuGetProcAddress("cuMemFree", reinterpret_cast<void**>(&newest), version, 0, nullptr));
  must(newest(address_of(take_block())));
}

/// One allocation and its free, with the driver's calls reached by `link`, `dlsym` or `proc-address`.
void use_door(const Step& step) {
  auto* allocate = &cuMemAlloc;
  auto* release = &cuMemFree;
  if (step.value == "dlsym") {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    allocate = reinterpret_cast<decltype(allocate)>(dlsym(driver, "cuMemAlloc_v2"));
    release = reinterpret_cast<decltype(release)>(dlsym(driver, "cuMemFree_v2"));
  } else if (step.value == "proc-address") {
    must(cuGetProcAddress("cuMemAlloc", reinterpret_cast<void**>(&allocate), 12000, 0, nullptr));
    must(cuGetProcAddress("cuMemFree", reinterpret_cast<void**>(&release), 12000, 0, nullptr));
  }
  CUdeviceptr address = 0;
  must(allocate(&address, 4 * parity::mib));
  must(release(address));
}

void ask_attributes(const Step&) {
  cudaPointerAttributes attributes{};
  must(cudaPointerGetAttributes(&attributes, latest_block().start));
}

/// For made-up-cgroup: a limit of 64 GiB, of which this much is left.
void leave_in_cgroup(const Step& step) {
  constexpr std::size_t limit = std::size_t{64} << 30;
  std::ofstream("next") << limit - step.number;
  must(std::rename("next", "memory.current"));
  if (std::ifstream("cgroup")) return;
  std::ofstream("memory.max") << limit;
  std::ofstream("cgroup") << "0::/\n";
}

/// What the default pool has reserved.
long long reserved_by_driver() {
  const auto ask = reinterpret_cast<decltype(&cuMemPoolGetAttribute)>(parity::unhooked("cuMemPoolGetAttribute"));
  cudaMemPool_t pool = nullptr;
  cuuint64_t reserved = 0;
  must(cudaDeviceGetDefaultMemPool(&pool, 0));
  must(ask(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved));
  return static_cast<long long>(reserved);
}

void await_driver_pool(const Step& step) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (reserved_by_driver() > static_cast<long long>(step.number)) {
    must(std::chrono::steady_clock::now() > deadline);
    step.run_body();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void set_threshold(const Step& step) {
  cudaMemPool_t pool = nullptr;
  cuuint64_t threshold = step.number;
  must(cudaDeviceGetDefaultMemPool(&pool, 0));
  must(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
}

struct Exported {
  cudaIpcMemHandle_t handle;
  std::size_t bytes;
};

void export_to_file(const Step&) {
  Exported exported{.bytes = latest_block().bytes};
  must(cudaIpcGetMemHandle(&exported.handle, latest_block().start));
  std::ofstream("handle").write(reinterpret_cast<char*>(&exported), sizeof exported);
}

/// The body runs if the handle opens.
void import_from_file(const Step& step) {
  Exported exported{};
  std::ifstream("handle").read(reinterpret_cast<char*>(&exported), sizeof exported);
  Block block{.bytes = exported.bytes};
  const cudaError_t status = cudaIpcOpenMemHandle(&block.start, exported.handle, cudaIpcMemLazyEnablePeerAccess);
  tell("imported", status == cudaSuccess);
  if (status != cudaSuccess) return;
  keep(block);
  tell("own range", parity::has_range(block.start, block.start, block.bytes));
  step.run_body();
  must(cudaIpcCloseMemHandle(take_block()));
}

const Vocabulary memory_verbs{
    {"malloc", allocate_block},
    {"try-malloc", try_to_allocate},
    {"pitched", allocate_pitched},
    {"pinned", allocate_pinned},
    {"managed", allocate_managed},
    {"malloc-async", allocate_in_stream_order},
    {"from-pool", allocate_from_pool},
    {"host-pages", create_host_pages},
    {"export-frames", export_frames},
    {"free", free_block},
    {"try-free", try_to_free},
    {"try-driver-free", [](const Step&) { show("free", cuMemFree(address_of(latest_block().start))); }},
    {"hole", make_hole},
    {"free-newest-variant", free_with_newest_variant},
    {"free-pinned", [](const Step&) { must(cudaFreeHost(take_block())); }},
    {"free-async", [](const Step&) { must(cudaFreeAsync(take_block(), nullptr)); }},
    {"free-null", [](const Step&) { must(cudaFree(nullptr)); }},
    {"cgroup-has", leave_in_cgroup},
    {"driver-pool", [](const Step&) { show("driver pool", reserved_by_driver()); }},
    {"await-driver-pool", await_driver_pool},
    {"threshold", set_threshold},
    {"churn", churn},
    {"churn-until-shared", [](const Step&) { parity::churn_until_shared(); }},
    {"exit-inside-malloc", exit_inside_malloc},
    {"exit-inside-loop", exit_inside_loop},
    {"door", use_door},
    {"attributes", ask_attributes},
    {"address", [](const Step&) { show("address", static_cast<long long>(address_of(latest_block().start))); }},
    {"free-memory", [](const Step&) { show("free memory", static_cast<long long>(parity::free_memory())); }},
    {"export", export_to_file},
    {"import", import_from_file},
};

}  // namespace

void keep(Block block) {
  const std::lock_guard held(blocks_lock);
  blocks().push_back(block);
}

void* take_block(bool oldest) {
  const std::lock_guard held(blocks_lock);
  void* start = (oldest ? blocks().front() : blocks().back()).start;
  oldest ? blocks().pop_front() : blocks().pop_back();
  return start;
}

Block oldest_block() {
  const std::lock_guard held(blocks_lock);
  return blocks().front();
}

Block latest_block() {
  const std::lock_guard held(blocks_lock);
  return blocks().back();
}

}  // namespace scenario::steps
