// Memory that a program has freed is never held against it. These scenarios need the GPU to themselves.

#include <chrono>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::pressure {

constexpr std::size_t page = 2 * mib;

std::size_t percent_of(std::size_t bytes, std::size_t percent) { return bytes / 100 * percent / page * page; }

void crumbs() {
  const std::size_t available = free_memory();
  for (int round = 0; round < 3; ++round) must(cudaFree(allocate(percent_of(available, 60))));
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

/// Takes and frees all the memory there is, often enough for a pool to learn to keep it. Returns 60% of that.
std::size_t use_everything_repeatedly() {
  std::size_t bytes = free_memory() / page * page;
  void* block = nullptr;
  while (cudaMalloc(&block, bytes) == cudaErrorMemoryAllocation) bytes -= page;
  must(cudaFree(block));
  for (int round = 0; round < 2; ++round) must(cudaFree(allocate(bytes)));
  return percent_of(bytes, 60);
}

void room_for_physical() {
  const std::size_t bytes = use_everything_repeatedly();
  const CUmemAllocationProp on_device{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle handle = 0;
  show("cuMemCreate", cuMemCreate(&handle, bytes, &on_device, 0));
}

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
};

}  // namespace scenario::parity::pressure
