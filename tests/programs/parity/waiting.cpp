// Which calls wait for the GPU, and that a kernel never writes to a block's next owner.

#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::waiting {

void free_waits() {
  churn_until_shared();
  for (const std::size_t bytes : {std::size_t{1000}, 4 * mib}) {
    show("size", static_cast<long long>(bytes));
    for (cudaStream_t stream : {cudaStream_t{}, cudaStreamPerThread, independent_stream()}) {
      char* block = allocate(bytes);
      const BusyStream busy(stream);
      busy.let_go_soon();
      show("free", cudaFree(block));
      tell("waited", busy.finished());
    }
  }
  char* block = allocate(1000);
  const BusyStream busy;
  show("free of null", cudaFree(nullptr));
  tell("waited", busy.finished());
  show("interior free", cudaFree(block + 8));
  tell("waited", busy.finished());
}

void no_current_context() {
  char* block = allocate(1000);
  const BusyStream busy;
  std::thread([&] {
    CUdeviceptr address = 0;
    show("allocation", cuMemAlloc(&address, 1000));
    show("free of null", cuMemFree(0));
    show("interior free", cuMemFree(address_of(block) + 8));
    busy.let_go_soon();
    show("free", cuMemFree(address_of(block)));
    tell("waited", busy.finished());
    CUcontext current = nullptr;
    must(cuCtxGetCurrent(&current));
    tell("still without a context", current == nullptr);
  }).join();
}

/// Frees a block that a kernel has yet to write to, and checks the blocks that may have taken its place.
void check_next_owners(std::size_t bytes, cudaError_t (*free_block)(void*, cudaStream_t)) {
  cudaStream_t stream = independent_stream();
  char* block = allocate(bytes);
  const BusyStream busy(stream);
  must(launch_fill(block, bytes, 0xee, 0, stream));
  busy.let_go_soon();
  show("free of " + std::to_string(bytes), free_block(block, stream));
  std::vector<char*> owners(4);
  for (char*& owner : owners) owner = allocate_filled(bytes, 1);
  must(cudaDeviceSynchronize());
  bool intact = true;
  for (char* owner : owners) {
    intact &= holds(owner, bytes, 1);
    must(cudaFree(owner));
  }
  tell("next owners intact", intact);
}

void late_write() {
  churn_until_shared();
  for (const std::size_t bytes : {std::size_t{1000}, mib, 4 * mib}) {
    check_next_owners(bytes, [](void* block, cudaStream_t) { return cudaFree(block); });
  }
}

void free_async() {
  churn_until_shared();
  for (const std::size_t bytes : {std::size_t{1000}, mib, 4 * mib}) check_next_owners(bytes, cudaFreeAsync);

  cudaStream_t stream = independent_stream();
  char* block = allocate_filled(4 * mib, 1);
  char* copy = allocate_filled(4 * mib, 2);
  {
    const BusyStream busy(stream);
    must(cudaMemcpyAsync(copy, block, 4 * mib, cudaMemcpyDeviceToDevice, stream));
    show("interior", cudaFreeAsync(block + 512, stream));
    show("null", cudaFreeAsync(nullptr, stream));
    show("behind a running kernel", cudaFreeAsync(block, stream));
    tell("waited", busy.finished());
  }
  tell("earlier work saw the contents", holds(copy, 4 * mib, 1));
  tell("still has a range", has_range(block, block, 4 * mib));
  show("second free", cudaFree(block));
}

void persistent_kernel() {
  cudaStream_t stream = independent_stream();
  // A pool has freed memory at hand in the second round.
  for (int round = 0; round < 2; ++round) {
    std::vector<char*> blocks;
    {
      const BusyStream busy;
      bool usable = true;
      for (std::size_t bytes = 100 + round * 50; bytes < 400 * mib; bytes *= 4) {
        blocks.push_back(allocate(bytes));
        char* tail = blocks.back() + bytes - 64;
        must(launch_fill(tail, 64, 9, 0, stream));
        must(cudaStreamSynchronize(stream));
        usable &= holds(tail, 64, 9);
      }
      tell("new blocks usable", usable);
      tell("allocation waited", busy.finished());
      std::size_t free_bytes = 0;
      std::size_t total_bytes = 0;
      show("cudaMemGetInfo", cudaMemGetInfo(&free_bytes, &total_bytes));
      tell("it waited", busy.finished());
    }
    for (char* block : blocks) must(cudaFree(block));
  }
}

const Registration registrations[] = {
    {"parity/free-waits", free_waits},
    {"parity/no-current-context", no_current_context},
    {"parity/late-write", late_write},
    {"parity/free-async", free_async},
    {"parity/persistent-kernel", persistent_kernel},
};

}  // namespace scenario::parity::waiting
