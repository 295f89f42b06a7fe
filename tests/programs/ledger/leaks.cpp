// A leak of each resource, which the argument `mended` ends; and programs that grow without leaking.

#include <map>
#include <random>
#include <vector>

#include "tests/programs/parity/observe.hpp"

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
    {"leak/in_callback", free_when_done},
    {"no-leak/kept-model", kept_model},
    {"no-leak/loaded-and-unused", loaded_and_unused},
    {"no-leak/cache-that-levels-off", cache_that_levels_off},
    {"no-leak/freed-in-the-end", freed_in_the_end},
    {"no-leak/saved-in-the-end", saved_in_the_end},
};

}  // namespace scenario::ledger::leaks
