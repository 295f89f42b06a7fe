// Verbs for bad accesses. None of them ends the program when a call fails.

#include <dlfcn.h>

#include "tests/programs/steps/script.hpp"

namespace scenario::steps {
namespace {

thread_local cudaStream_t access_stream = nullptr;
thread_local int access_delay = 0;
void* dangling = nullptr;

/// A value may be negative, and may end in K or M.
std::ptrdiff_t offset_in(const Step& step) {
  const std::ptrdiff_t unit = step.value.ends_with('M') ? 1 << 20 : step.value.ends_with('K') ? 1 << 10 : 1;
  return std::stol(step.value) * unit;
}

void* target() { return dangling != nullptr ? dangling : latest_block().start; }

void read_at(const Step& step) { launch_touch(target(), offset_in(step), false, access_delay, access_stream); }
void write_at(const Step& step) { launch_touch(target(), offset_in(step), true, access_delay, access_stream); }
void innocent(const Step&) { launch_touch(latest_block().start, 0, false, access_delay, access_stream); }

/// Later accesses go to the block that is the latest now, even after its free.
void dangle(const Step&) { dangling = latest_block().start; }

void in_graph(const Step& step) {
  access_stream = parity::independent_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  must(cudaStreamBeginCapture(access_stream, cudaStreamCaptureModeGlobal));
  step.run_body();
  must(cudaStreamEndCapture(access_stream, &graph));
  must(cudaGraphInstantiate(&executable, graph, 0));
  cudaGraphLaunch(executable, access_stream);
}

void try_to_export(const Step&) {
  cudaIpcMemHandle_t handle;
  show("export", cudaIpcGetMemHandle(&handle, target()));
}

/// These need the stand-in for PyTorch's allocator to be preloaded.
void new_tensor(const Step& step) {
  const auto make = reinterpret_cast<void* (*)(std::size_t)>(dlsym(RTLD_DEFAULT, "tensor_new"));
  keep({make(step.number), step.number});
  must(latest_block().start == nullptr);
}

void delete_tensor(const Step&) {
  const Block block = latest_block();
  take_block();
  reinterpret_cast<void (*)(void*, std::size_t)>(dlsym(RTLD_DEFAULT, "tensor_delete"))(block.start, block.bytes);
}

const Vocabulary access_verbs{
    {"read-at", read_at},
    {"write-at", write_at},
    {"innocent", innocent},
    {"dangle", dangle},
    {"own-stream", [](const Step&) { access_stream = parity::independent_stream(); }},
    {"access-ms", [](const Step& step) { access_delay = step.integer(); }},
    {"tensor", new_tensor},
    {"delete-tensor", delete_tensor},
    {"in-graph", in_graph},
    {"try-memset", [](const Step& step) { show("memset", cudaMemset(target(), 0, step.number)); }},
    {"try-export", try_to_export},
    {"try-sync", [](const Step&) { show("sync", cudaDeviceSynchronize()); }},
};

}  // namespace
}  // namespace scenario::steps
