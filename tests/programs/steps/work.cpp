// Verbs that give the GPU something to do, and that look at the result.

#include <dlfcn.h>

#include <cstdio>

#include "tests/programs/steps/script.hpp"

namespace scenario::steps {
namespace {

using parity::BusyStream;

thread_local cudaEvent_t latest_event = nullptr;
thread_local cudaStream_t own_stream = nullptr;
const BusyStream* busy = nullptr;
cudaStream_t busy_stream = nullptr;

void create_event(const Step&) { must(cudaEventCreate(&latest_event)); }

void create_stream(const Step&) {
  cudaStream_t stream = nullptr;
  must(cudaStreamCreate(&stream));
}

void wait_in_green_context(const Step&) {
  static CUgreenCtx green = parity::create_green_context();
  must(cuGreenCtxWaitEvent(green, latest_event));
}

void relax_capture_mode(const Step&) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  must(cudaThreadExchangeStreamCaptureMode(&mode));
}

void fill_by_kernel(const Step& step) {
  must(launch_fill(latest_block().start, latest_block().bytes, step.number, 0, own_stream));
}

void fill_by_copy(const Step& step) {
  const std::vector<unsigned char> bytes(latest_block().bytes, step.number);
  must(cudaMemcpy(latest_block().start, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
  must(cudaStreamSynchronize(nullptr));
}

/// Copies the latest block, which is on the given device, to a new one on the current device.
void copy_from_peer(const Step& step) {
  const Block source = latest_block();
  int device = 0;
  must(cudaGetDevice(&device));
  keep({parity::allocate(source.bytes), source.bytes});
  must(cudaMemcpyPeer(latest_block().start, device, source.start, step.integer(), source.bytes));
}

void check_contents(const Step& step) {
  tell("intact", parity::holds(latest_block().start, latest_block().bytes, step.number));
}

/// `busy { }` keeps a second stream busy to the end of its body, or until just after `let-go-soon`. `busy=legacy`
/// and `busy=per-thread` make no stream.
void while_busy(const Step& step) {
  busy_stream = step.value == "legacy"       ? nullptr
                : step.value == "per-thread" ? cudaStreamPerThread
                                             : parity::independent_stream();
  const BusyStream stream(busy_stream);
  busy = &stream;
  step.run_body();
  busy = nullptr;
}

/// `fill` and `sync-stream` in the body go to a new stream, or with `on-stream=per-thread` to that.
void on_stream(const Step& step) {
  own_stream = step.value == "per-thread" ? cudaStreamPerThread : parity::independent_stream();
  step.run_body();
  own_stream = nullptr;
}

/// Overwrites the latest block once the busy stream gets to it.
void write_late(const Step&) { must(launch_fill(latest_block().start, latest_block().bytes, 0xee, 0, busy_stream)); }

void work_for_ever(const Step&) {
  int* never = nullptr;
  must(cudaMallocHost(reinterpret_cast<void**>(&never), sizeof *never));
  *never = 0;
  must(launch_until(never, parity::independent_stream()));
}

void while_capturing(const Step& step) {
  cudaStream_t stream = parity::independent_stream();
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  must(launch_nothing(stream));
  step.run_body();
  cudaGraph_t graph = nullptr;
  tell("captured", cudaStreamEndCapture(stream, &graph) == cudaSuccess);
}

/// Begins the capture with a call that CUDA 13.3 added.
void while_recapturing(const Step& step) {
  CUresult (*begin)(CUstream, CUstreamCaptureMode, CUgraph, void*, void*) = nullptr;
  must(cuGetProcAddress("cuStreamBeginRecaptureToGraph", reinterpret_cast<void**>(&begin), 13030, 0, nullptr));
  cudaStream_t stream = parity::independent_stream();
  cudaGraph_t graph = nullptr;
  must(begin(stream, CU_STREAM_CAPTURE_MODE_RELAXED, graph, nullptr, nullptr));
  step.run_body();
  tell("captured", cudaStreamEndCapture(stream, &graph) == cudaSuccess);
}

/// Launches a host function on the per-thread stream, with the variant that CUDA 13.1 added.
void launch_newer_host_function(const Step&) {
  CUresult (*launch)(CUstream, CUhostFn, void*, unsigned) = nullptr;
  must(cuGetProcAddress("cuLaunchHostFunc", reinterpret_cast<void**>(&launch), 13010, 0, nullptr));
  tell("hooked", reinterpret_cast<void*>(launch) == dlsym(RTLD_DEFAULT, "cuLaunchHostFunc_v2"));
  must(launch(
      CU_STREAM_PER_THREAD, [](void*) { std::puts("ran"); }, nullptr, 0));
}

const Vocabulary work_verbs{
    {"work", [](const Step&) { must(launch_nothing()); }},
    {"work-ms", [](const Step& step) { must(launch_fill(nullptr, 0, 0, step.integer())); }},
    {"may-overlap", [](const Step& step) { must(launch_configured(step.number != 0)); }},
    {"endless-work", work_for_ever},
    {"sync", [](const Step&) { must(cudaDeviceSynchronize()); }},
    {"record-busy", [](const Step&) { must(cudaEventRecord(latest_event, busy_stream)); }},
    {"wait-event", [](const Step&) { must(cudaStreamWaitEvent(nullptr, latest_event, 0)); }},
    {"green-wait-event", wait_in_green_context},
    {"clear", [](const Step&) { must(cudaMemset(latest_block().start, 0, latest_block().bytes)); }},
    {"sync-stream", [](const Step&) { must(cudaStreamSynchronize(own_stream)); }},
    {"on-stream", on_stream},
    {"event", create_event},
    {"destroy-event", [](const Step&) { must(cudaEventDestroy(latest_event)); }},
    {"stream", create_stream},
    {"relax", relax_capture_mode},
    {"fill", fill_by_kernel},
    {"copy", fill_by_copy},
    {"copy-from-peer", copy_from_peer},
    {"check", check_contents},
    {"busy", while_busy},
    {"let-go-soon", [](const Step&) { busy->let_go_soon(); }},
    {"write-late", write_late},
    {"waited", [](const Step&) { tell("waited", busy->finished()); }},
    {"capture", while_capturing},
    {"newer-host-function", launch_newer_host_function},
    {"recapture", while_recapturing},
};

}  // namespace
}  // namespace scenario::steps
