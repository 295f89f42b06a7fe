// A leak of each resource, which the argument `mended` ends; and programs that grow without leaking.

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <map>
#include <random>
#include <vector>

#include "shim/corral.h"
#include "tests/programs/parity/observe.hpp"
#include "tests/sim/kernel.hpp"

namespace scenario::ledger::leaks {

using namespace parity;

bool mended() { return argument(0) == "mended"; }

/// A step of a job with a large model, which comes through the same wrapper.
template <void (*step)(), int rounds = 120>
void job() {
  char* model = allocate(512 * mib);
  for (int round = 0; round < rounds; ++round) {
    step();
    for (int launch = 0; launch < 2; ++launch) must(launch_nothing());
  }
  must(cudaDeviceSynchronize());
  must(cudaFree(model));
}

[[gnu::noinline]] void lose_block() {
  must(cudaFree(allocate(mib)));
  char* block = allocate(mib);
  if (mended()) must(cudaFree(block));
}

[[gnu::noinline]] void lose_pinned() {
  void* block = nullptr;
  must(cudaMallocHost(&block, mib));
  if (mended()) must(cudaFreeHost(block));
}

[[gnu::noinline]] void lose_managed() {
  void* block = nullptr;
  must(cudaMallocManaged(&block, mib));
  if (mended()) must(cudaFree(block));
}

[[gnu::noinline]] void lose_stream_ordered() {
  void* block = nullptr;
  must(cudaMallocAsync(&block, mib, nullptr));
  if (mended()) must(cudaFreeAsync(block, nullptr));
}

[[gnu::noinline]] void lose_event() {
  cudaEvent_t event = nullptr;
  must(cudaEventCreate(&event));
  if (mended()) must(cudaEventDestroy(event));
}

[[gnu::noinline]] void lose_stream() {
  cudaStream_t stream = nullptr;
  must(cudaStreamCreate(&stream));
  if (mended()) must(cudaStreamDestroy(stream));
}

enum class Lost : char { graph, executable, memory };

template <Lost lost>
[[gnu::noinline]] void lose_from_capture() {
  static cudaStream_t stream = independent_stream();
  void* block = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  must(cudaMallocAsync(&block, 2 * mib, stream));
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&executable, graph, 0));
  must(cudaGraphLaunch(executable, stream));
  if (mended() || lost != Lost::memory) must(cudaFreeAsync(block, stream));
  must(cudaStreamSynchronize(stream));
  if (mended() || lost != Lost::executable) must(cudaGraphExecDestroy(executable));
  if (mended() || lost != Lost::graph) must(cudaGraphDestroy(graph));
}

[[gnu::noinline]] void lose_context() {
  CUcontext context = nullptr;
  must(cuCtxCreate(&context, nullptr, 0, 0));
  must(launch_nothing());
  must(mended() ? cuCtxDestroy(context) : cuCtxPopCurrent(&context));
}

[[gnu::noinline]] void lose_module() {
  CUmodule module = nullptr;
  must(cuModuleLoadData(&module, ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry stage() { ret; }\n"));
  if (mended()) must(cuModuleUnload(module));
}

[[gnu::noinline]] void lose_registration() {
  void* buffer = mmap(nullptr, mib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  must(cuMemHostRegister(buffer, mib, 0));
  if (mended()) must(cuMemHostUnregister(buffer));
}

[[gnu::noinline]] void register_again() {
  static void* const buffer = mmap(nullptr, mib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  show("register", cuMemHostRegister(buffer, mib, 0));
  if (mended()) must(cuMemHostUnregister(buffer));
}

template <bool is_texture>
[[gnu::noinline]] void lose_object() {
  static const CUDA_RESOURCE_DESC resource = [] {
    const CUDA_ARRAY3D_DESCRIPTOR shape{16, 16, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SURFACE_LDST};
    CUDA_RESOURCE_DESC array{.resType = CU_RESOURCE_TYPE_ARRAY};
    must(cuArray3DCreate(&array.res.array.hArray, &shape));
    return array;
  }();
  const CUDA_TEXTURE_DESC sampling{};
  unsigned long long object = 0;
  must(is_texture ? cuTexObjectCreate(&object, &resource, &sampling, nullptr) : cuSurfObjectCreate(&object, &resource));
  if (mended()) must(is_texture ? cuTexObjectDestroy(object) : cuSurfObjectDestroy(object));
}

[[gnu::noinline]] void lose_pool() {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemoryPool pool = nullptr;
  must(cuMemPoolCreate(&pool, &properties));
  if (mended()) must(cuMemPoolDestroy(pool));
}

[[gnu::noinline]] void lose_import(cudaIpcMemHandle_t handle) {
  void* block = nullptr;
  must(cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess));
  must(launch_nothing());
  if (mended()) must(cudaIpcCloseMemHandle(block));
}

/// A child sends a new block each time round, and frees it once it has been used.
void receive() {
  std::array<int, 2> ends{};
  must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()));
  const bool sends = fork() == 0;
  close(ends[sends ? 0 : 1]);
  cudaIpcMemHandle_t handle{};
  for (int round = 0; round < 40; ++round) {
    if (sends) {
      char* block = allocate(8 * mib);
      must(cudaIpcGetMemHandle(&handle, block));
      must(write(ends[1], &handle, sizeof handle) != sizeof handle || read(ends[1], &handle, 1) != 1);
      must(cudaFree(block));
    } else {
      must(read(ends[0], &handle, sizeof handle) != sizeof handle);
      lose_import(handle);
      must(write(ends[0], &handle, 1) != 1);
    }
  }
  if (!sends) wait(nullptr);
}

/// Only on the simulator: the driver takes more at each launch of one handle, with other code unloaded between or not.
void creep() {
  static sim::KernelEffect effect{.stack_size = 1024};
  void* arguments[] = {&effect};
  effect.stack_size += 16;
  if (argument(0) == "reloaded") {
    CUmodule module = nullptr;
    must(cuModuleLoadData(&module, "no code"));
    must(cuModuleUnload(module));
  }
  must(cuLaunchKernel(reinterpret_cast<CUfunction>(&effect), 1, 1, 1, 1, 1, 1, sim::effect_follows, nullptr, arguments,
                      nullptr));
  char* report = nullptr;
  corral_read_report(&report);
  std::free(report);
}

/// Only on the simulator: each new kernel's code is loaded when an attribute is set, before any launch.
void prepare_kernel() {
  static int count = 0;
  static CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  if (library == nullptr) must(cuLibraryLoadData(&library, "no code", nullptr, nullptr, 0, nullptr, nullptr, 0));
  must(cuLibraryGetKernel(&kernel, library, std::to_string(++count).c_str()));
  must(cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0, kernel, 0));
}

void lose_in_callback(void* block) { show("free", cudaFreeHost(block)); }

void free_when_done() {
  void* block = nullptr;
  must(cudaMallocHost(&block, kib));
  if (!mended()) must(cudaLaunchHostFunc(nullptr, lose_in_callback, block));
  must(cudaDeviceSynchronize());
  if (mended()) must(cudaFreeHost(block));
}

void work(int launches) {
  for (int launch = 0; launch < launches; ++launch) must(launch_nothing());
}

void kept_model() {
  for (int layer = 0; layer < 200; ++layer) must(launch_fill(allocate(mib), 1, 0));
  work(500);
}

void loaded_and_unused() {
  const std::vector<char> weights(mib);
  for (int layer = 0; layer < 200; ++layer)
    must(cudaMemcpy(allocate(mib), weights.data(), mib, cudaMemcpyHostToDevice));
}

void cache_that_levels_off() {
  std::mt19937 random(1);
  std::map<unsigned, char*> by_shape;
  for (int round = 0; round < 600; ++round) {
    if (char*& block = by_shape[random() % 200]; !block) block = allocate(mib);
    work(1);
  }
}

void freed_in_the_end() {
  std::vector<char*> results(200);
  for (char*& result : results) must(launch_fill(result = allocate(mib), 1, 0));
  for (char* result : results) must(cudaFree(result));
}

void ring_that_fills() {
  std::vector<char*> ring(200);
  for (std::size_t round = 0; round < 240; ++round) {
    must(cudaFree(ring[round % ring.size()]));
    ring[round % ring.size()] = allocate(mib);
    work(10);
  }
}

void staged_model() {
  for (int layer = 0; layer < 40; ++layer) {
    char* staging = allocate(4 * mib);
    must(launch_fill(allocate(2 * mib), 1, 0));
    must(cudaFree(staging));
  }
  work(5);
}

void saved_in_the_end() {
  work(5000);
  for (int layer = 0; layer < 100; ++layer) must(launch_fill(allocate(mib), 1, 0));
}

const Registration scenarios[] = {
    {"leak/block", job<lose_block>},
    {"leak/pinned", job<lose_pinned>},
    {"leak/managed", job<lose_managed>},
    {"leak/stream_ordered", job<lose_stream_ordered>},
    {"leak/event", job<lose_event, 1200>},
    {"leak/stream", job<lose_stream, 1200>},
    {"leak/graph", job<lose_from_capture<Lost::graph>>},
    {"leak/executable", job<lose_from_capture<Lost::executable>>},
    {"leak/captured", job<lose_from_capture<Lost::memory>>},
    {"leak/context", job<lose_context, 13>},
    {"leak/module", job<lose_module>},
    {"leak/registered", job<lose_registration>},
    {"leak/registered-again", job<register_again, 2>},
    {"leak/texture", job<lose_object<true>>},
    {"leak/surface", job<lose_object<false>>},
    {"leak/pool", job<lose_pool>},
    {"leak/imported", receive},
    {"leak/creep", job<creep, 40>},
    {"leak/lazy-code", job<prepare_kernel, 40>},
    {"leak/in_callback", free_when_done},
    {"no-leak/kept-model", kept_model},
    {"no-leak/loaded-and-unused", loaded_and_unused},
    {"no-leak/cache-that-levels-off", cache_that_levels_off},
    {"no-leak/freed-in-the-end", freed_in_the_end},
    {"no-leak/ring-that-fills", ring_that_fills},
    {"no-leak/staged-model", staged_model},
    {"no-leak/saved-in-the-end", saved_in_the_end},
};

}  // namespace scenario::ledger::leaks
