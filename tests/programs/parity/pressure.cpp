// Memory that a program has freed is never held against it. These scenarios need the GPU to themselves.

#include <chrono>
#include <random>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::pressure {

constexpr std::size_t page = 2 * mib;

std::size_t percent_of(std::size_t bytes, std::size_t percent) { return bytes / 100 * percent / page * page; }

void crumbs() {
  const std::size_t available = free_memory();
  for (int round = 0; round < 4; ++round) must(cudaFree(allocate(percent_of(available, 60))));
  for (const std::size_t bytes : {std::size_t{1000}, mib, 3 * mib, 20 * mib}) allocate(bytes);
  void* block = nullptr;
  show("90% after freeing 60% and allocating crumbs", cudaMalloc(&block, percent_of(available, 90)));
}

void free_memory_returns() {
  constexpr std::size_t tolerance = 8 * mib;
  must(cudaFree(allocate(1000)));
  const std::size_t before = free_memory();
  for (int round = 0; round < 3; ++round) {
    std::vector<char*> blocks;
    std::size_t allocated = 0;
    for (std::size_t bytes = 1000; bytes < 300 * mib; bytes *= 2) {
      blocks.push_back(allocate(bytes));
      allocated += bytes;
    }
    tell("free memory falls by what was allocated", free_memory() + allocated <= before + tolerance);
    for (char* block : blocks) must(cudaFree(block));
    const std::size_t after = free_memory();
    tell("and comes back", after + tolerance >= before && after <= before + tolerance);
  }
}

/// Asks without a pause, while a pool may be giving the freed memory back in the background.
void free_memory_is_steady() {
  must(cudaFree(allocate(1000)));
  const std::size_t before = free_memory();
  bool steady = true;
  for (int round = 0; round < 30; ++round) {
    must(cudaFree(allocate(32 * mib)));
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(8);
    while (std::chrono::steady_clock::now() < end) {
      const std::size_t now = free_memory();
      steady = steady && now + 8 * mib >= before && now <= before + 8 * mib;
    }
  }
  tell("free memory stays as it was", steady);
}

void exhaustion() {
  const std::size_t slice = percent_of(free_memory(), 22);
  for (int round = 0; round < 2; ++round) {
    std::vector<void*> blocks;
    void* block = nullptr;
    cudaError_t status = cudaSuccess;
    while ((status = cudaMalloc(&block, slice)) == cudaSuccess) blocks.push_back(block);
    show("slices of 22% that fit", static_cast<long long>(blocks.size()));
    show("the next one", status);
    tell("a small block still fits", holds(allocate_filled(1000, 1), 1000, 1));
    for (void* each : blocks) must(cudaFree(each));
  }
}

CUresult create_physical(std::size_t bytes) {
  const CUmemAllocationProp on_device{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle handle = 0;
  return cuMemCreate(&handle, bytes, &on_device, 0);
}

/// Takes and frees as much as a pool would keep, often enough for it to do so, and takes the rest for good. Returns
/// 60% of the whole.
std::size_t use_everything_repeatedly() {
  constexpr std::size_t rest = 1100 * mib;
  std::size_t bytes = free_memory() / page * page;
  void* block = nullptr;
  while (cudaMalloc(&block, bytes) == cudaErrorMemoryAllocation) bytes -= page;
  must(cudaFree(block));
  for (int round = 0; round < 4; ++round) must(cudaFree(allocate(bytes - rest)));
  must(create_physical(rest - page));
  return percent_of(bytes, 60);
}

void room_for_physical() { show("cuMemCreate", create_physical(use_everything_repeatedly())); }

void room_for_stream_ordered() {
  const std::size_t bytes = use_everything_repeatedly();
  void* block = nullptr;
  show("cudaMallocAsync", cudaMallocAsync(&block, bytes / 8, nullptr));
}

void room_for_array() {
  constexpr std::size_t side = 4096;
  const std::size_t depth = use_everything_repeatedly() / (side * side * sizeof(float));
  const cudaChannelFormatDesc format = cudaCreateChannelDesc(32, 0, 0, 0, cudaChannelFormatKindFloat);
  cudaArray_t array = nullptr;
  show("cudaMalloc3DArray", cudaMalloc3DArray(&array, &format, {side, side, depth}));
}

void room_for_context() {
  const std::size_t bytes = use_everything_repeatedly();
  CUcontext context = nullptr;
  show("cuCtxCreate", cuCtxCreate(&context, nullptr, 0, 0));
  use_everything_repeatedly();
  must(cuCtxPopCurrent(nullptr));
  void* block = nullptr;
  show("cudaMalloc of what the other context freed", cudaMalloc(&block, bytes));
}

void room_for_module() {
  constexpr const char* module_with_data =
      ".version 7.0\n.target sm_52\n.address_size 64\n"
      ".visible .global .b8 table[4194304];\n"
      ".visible .entry nothing() { ret; }\n";
  use_everything_repeatedly();
  CUmodule module = nullptr;
  show("cuModuleLoadData", cuModuleLoadData(&module, module_with_data));
}

void room_for_launch() {
  use_everything_repeatedly();
  show("first launch", launch_nothing());
  show("synchronize", cudaDeviceSynchronize());
}

void room_beside_kernel() {
  const std::size_t bytes = use_everything_repeatedly();
  const BusyStream busy;
  void* block = nullptr;
  show("cudaMalloc", cudaMalloc(&block, bytes));
  tell("waited", busy.finished());
}

/// Earns as much sharing as a pool allows, and leaves the chunks for it idle.
void churn_an_eighth(std::size_t available, std::mt19937_64& random) {
  for (int round = 0; round < 14; ++round) {
    std::vector<char*> blocks;
    for (std::size_t total = 0, bytes = 0; total < available / 8; total += bytes) {
      blocks.push_back(allocate(bytes = (1 + random() % 128) * page));
    }
    for (char* block : blocks) must(cudaFree(block));
  }
}

/// Each step frees a scratch buffer and keeps a smaller result, until the device is full.
void room_for_results() {
  std::mt19937_64 random(1);
  const std::size_t available = free_memory();
  churn_an_eighth(available, random);
  std::size_t kept = 0;
  for (void* block = nullptr; cudaMalloc(&block, 250 * mib) == cudaSuccess; kept += 130 * mib) {
    must(cudaFree(block));
    if (cudaMalloc(&block, 130 * mib) != cudaSuccess) break;
  }
  tell("results fill the device, but for 768 MiB", kept + 768 * mib > available);
}

/// Keeps one in twenty of many blocks that may have come to share chunks.
void room_after_crumbs() {
  std::mt19937_64 random(2);
  std::size_t available = 0, total = 0;
  must(cudaMemGetInfo(&available, &total));
  churn_an_eighth(available, random);
  std::vector<char*> blocks(available / 4 / (4 * page));
  for (char*& block : blocks) block = allocate(4 * page);
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (index % 20 != 0) must(cudaFree(blocks[index]));
  }
  // Holes may take a sixteenth of the device. With the crumbs, that is more than 8% of what a small one has free.
  const std::size_t promised = available - total / 16 - (blocks.size() / 20 + 2) * 4 * page;
  void* block = nullptr;
  show("the rest, after keeping crumbs", cudaMalloc(&block, std::min(percent_of(available, 92), promised)));
}

const Registration registrations[] = {
    {"parity/crumbs", crumbs},
    {"parity/free-memory-returns", free_memory_returns},
    {"parity/free-memory-is-steady", free_memory_is_steady},
    {"parity/exhaustion", exhaustion},
    {"parity/room-for-physical", room_for_physical},
    {"parity/room-for-stream-ordered", room_for_stream_ordered},
    {"parity/room-for-array", room_for_array},
    {"parity/room-for-context", room_for_context},
    {"parity/room-for-module", room_for_module},
    {"parity/room-for-launch", room_for_launch},
    {"parity/room-beside-kernel", room_beside_kernel},
    {"parity/room-for-results", room_for_results},
    {"parity/room-after-crumbs", room_after_crumbs},
};

}  // namespace scenario::parity::pressure
