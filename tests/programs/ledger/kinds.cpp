// Programs that hold every kind of memory, from many places.

#include <dlfcn.h>
#include <unistd.h>

#include <array>

#include "shim/corral.h"
#include "tests/programs/parity/observe.hpp"

namespace scenario::ledger::kinds {

using namespace parity;

/// What nvidia-smi would show for this process, asked without corral's help; or -1.
long long nvml_figure() {
  struct Process {
    unsigned pid;
    unsigned long long bytes;
  };
  std::array<Process, 256> listed{};
  unsigned count = listed.size();
  void* device = nullptr;
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"))() != 0) return -1;
  must(reinterpret_cast<int (*)(unsigned, void**)>(dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2"))(0, &device));
  must(reinterpret_cast<int (*)(void*, unsigned*, Process*)>(dlsym(nvml, "nvmlDeviceGetComputeRunningProcesses"))(
      device, &count, listed.data()));
  for (const Process& process : listed) {
    if (process.pid == static_cast<unsigned>(getpid())) return static_cast<long long>(process.bytes);
  }
  return -1;
}

struct Mapped {
  CUdeviceptr address = 0;
  CUmemGenericAllocationHandle handle = 0;
};

Mapped create_and_map(std::size_t bytes, int device) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  Mapped mapped;
  must(cuMemCreate(&mapped.handle, bytes, &properties, 0));
  must(cuMemAddressReserve(&mapped.address, bytes, 0, 0, 0));
  must(cuMemMap(mapped.address, bytes, 0, mapped.handle, 0));
  return mapped;
}

void run_graph(cudaStream_t stream) {
  void* block = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  must(cudaMallocAsync(&block, 96 * mib, stream));
  for (int node = 0; node < 5000; ++node) must(launch_nothing(stream));
  corral_write_report();  // Which must not end the capture.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&executable, graph, 0));
  must(cudaGraphLaunch(executable, stream));
}

void every_kind() {
  void* block = nullptr;
  allocate(100 * mib);
  allocate(1000);
  must(cudaMallocAsync(&block, 33 * mib, nullptr));
  must(cudaMallocManaged(&block, 64 * mib));
  must(launch_fill(block, 64 * mib, 1));
  must(cudaMallocHost(&block, 8 * mib));
  cudaArray_t array = nullptr;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc(32, 0, 0, 0, cudaChannelFormatKindFloat);
  must(cudaMallocArray(&array, &format, 2048, 2048));
  must(cuMemRelease(create_and_map(48 * mib, 0).handle));
  for (int stream = 0; stream < 100; ++stream) independent_stream();
  run_graph(independent_stream());
  must(launch_with_stack());
  must(cudaDeviceSynchronize());
  must(cudaFree(allocate(1024 * mib)));
  show("nvml", nvml_figure());
}

/// On the last GPU, from a thread that is on the first. The argument says how far its life goes.
void physical() {
  int devices = 0;
  must(cudaGetDeviceCount(&devices));
  must(launch_nothing());
  Mapped mapped = create_and_map(32 * mib, devices - 1);
  for (const char step : argument(0)) {
    if (step == 'r') must(cuMemRelease(mapped.handle));
    if (step == 'u') must(cuMemUnmap(mapped.address, 32 * mib));
    if (step == 'k') must(cuMemRetainAllocationHandle(&mapped.handle, reinterpret_cast<void*>(mapped.address)));
  }
}

void on_another_gpus_stream() {
  must(cudaSetDevice(1));
  cudaStream_t stream = independent_stream();
  must(cudaSetDevice(0));
  void* block = nullptr;
  must(cudaMallocAsync(&block, 64 * mib, stream));
}

volatile int side_effect = 0;

/// Each `path` gives another stack.
[[gnu::noinline]] void descend(int path, int depth, void (*leaf)()) {
  if (depth == 0) return leaf();
  if (path % 2 == 0) {
    descend(path / 2, depth - 1, leaf);
    side_effect = 1;
  } else {
    descend(path / 2, depth - 1, leaf);
    side_effect = 2;
  }
}

[[gnu::noinline]] void keep_small() { allocate(4 * kib); }
[[gnu::noinline]] void keep_medium() { allocate(64 * kib); }
[[gnu::noinline]] void keep_last() { allocate(256 * mib); }
void pass_through() { must(cudaFree(allocate(64 * kib))); }

/// Its frame changes in size from call to call.
[[gnu::noinline]] void with_room(std::size_t bytes, void (*call)()) {
  static_cast<volatile char*>(__builtin_alloca(bytes))[0] = 0;
  call();
  side_effect = 0;
}

/// Among far more blocks that come and go: 4,000 small ones from as many stacks, and 100 of medium size.
void many_sites() {
  for (int round = 0; round < 4000; ++round) {
    descend(round, 12, keep_small);
    for (int other = 0; other < 10; ++other)
      with_room(16 + round % 7 * 64, round % 40 == 0 && other == 5 ? keep_medium : pass_through);
  }
}

void more_stacks_than_fit() {
  for (int path = 0; path < 40000; ++path) descend(path, 16, pass_through);
  keep_last();
}

const Registration scenarios[] = {{"ledger/every-kind", every_kind},
                                  {"ledger/physical", physical},
                                  {"ledger/another-gpus-stream", on_another_gpus_stream},
                                  {"ledger/many-sites", many_sites},
                                  {"ledger/more-stacks-than-fit", more_stacks_than_fit}};

}  // namespace scenario::ledger::kinds
