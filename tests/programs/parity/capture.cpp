// Allocation during stream capture: the driver's answers, and whether the capture survives.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <utility>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::capture {

struct Mode {
  const char* name;
  cudaStreamCaptureMode value;
};

constexpr Mode global{"global", cudaStreamCaptureModeGlobal};
constexpr Mode thread_local_mode{"thread-local", cudaStreamCaptureModeThreadLocal};
constexpr Mode relaxed{"relaxed", cudaStreamCaptureModeRelaxed};

/// Returns the mode that the thread had.
cudaStreamCaptureMode set_thread_mode(cudaStreamCaptureMode mode) {
  must(cudaThreadExchangeStreamCaptureMode(&mode));
  return mode;
}

cudaError_t end_and_discard(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  if (status == cudaSuccess) must(cudaGraphDestroy(graph));
  return status;
}

/// Makes a call during a capture of every mode, from the capturing thread and another, in every thread mode.
/// The call is given a live block, and sets it to null if it has freed it.
void in_every_mode(const std::function<cudaError_t(void*& block)>& call) {
  cudaStream_t stream = independent_stream();
  allocate(1000);
  for (const Mode& capture_mode : {global, thread_local_mode, relaxed}) {
    for (const Mode& thread_mode : {global, thread_local_mode, relaxed}) {
      for (const bool same_thread : {true, false}) {
        must(cudaFree(allocate(1000)));
        void* block = allocate(1000);
        cudaError_t status = cudaSuccess;
        bool mode_kept = false;
        const auto make_call = [&] {
          const cudaStreamCaptureMode usual = set_thread_mode(thread_mode.value);
          status = call(block);
          mode_kept = set_thread_mode(usual) == thread_mode.value;
        };
        must(cudaStreamBeginCapture(stream, capture_mode.value));
        same_thread ? make_call() : on_another_thread(make_call);
        const cudaError_t ending = end_and_discard(stream);
        std::printf("%s capture, %s thread in %s mode: call %d, end %d, mode %s, later free %d\n", capture_mode.name,
                    same_thread ? "same" : "other", thread_mode.name, status, ending, mode_kept ? "kept" : "changed",
                    cudaFree(block));
      }
    }
  }
}

cudaError_t call_malloc(void*&) {
  void* another = nullptr;
  return cudaMalloc(&another, 1000);
}

cudaError_t call_free(void*& block) {
  const cudaError_t status = cudaFree(block);
  if (status == cudaSuccess) block = nullptr;
  return status;
}

cudaError_t call_bad_free(void*& block) { return cudaFree(static_cast<char*>(block) + 8); }

cudaError_t call_queries(void*& block) {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  cudaIpcMemHandle_t handle;
  if (!has_range(block, block, 1000)) return cudaErrorUnknown;
  if (const cudaError_t error = cudaMemGetInfo(&free_bytes, &total_bytes)) return error;
  return cudaIpcGetMemHandle(&handle, block);
}

/// The calls with which a pool could wait, and what each of them does to a capture.
void ways_to_wait() {
  cudaEvent_t event = nullptr;
  CUcontext context = nullptr;
  must(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  must(cuCtxGetCurrent(&context));
  must(cudaEventRecord(event));
  const std::pair<const char*, std::function<CUresult()>> ways[] = {
      {"cuEventSynchronize", [&] { return cuEventSynchronize(event); }},
      {"cuCtxSynchronize", cuCtxSynchronize},
      {"cuCtxWaitEvent", [&] { return cuCtxWaitEvent(context, event); }},
      {"cuCtxRecordEvent", [&] { return cuCtxRecordEvent(context, event); }},
  };
  for (const auto& way : ways) {
    std::puts(way.first);
    in_every_mode([&](void*&) { return static_cast<cudaError_t>(way.second()); });
  }
}

void free_still_waits() {
  cudaStream_t stream = independent_stream();
  char* block = allocate(4 * mib);
  const BusyStream busy;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  busy.let_go_soon();
  show("free", cudaFree(block));
  tell("waited", busy.finished());
  show("end", end_and_discard(stream));
}

void free_async() {
  cudaStream_t capturing = independent_stream();
  cudaStream_t other = independent_stream();
  for (const Mode& mode : {global, thread_local_mode, relaxed}) {
    for (cudaStream_t stream : {capturing, other}) {
      char* block = allocate(4 * mib);
      must(cudaStreamBeginCapture(capturing, mode.value));
      const cudaError_t status = cudaFreeAsync(block, stream);
      const cudaError_t ending = end_and_discard(capturing);
      must(cudaStreamSynchronize(other));
      std::printf("%s capture, %s stream: call %d, end %d, later free %d\n", mode.name,
                  stream == capturing ? "its own" : "another", status, ending, cudaFree(block));
    }
  }
}

void replay() {
  cudaStream_t stream = independent_stream();
  must(launch_nothing(stream));
  char* source = allocate_filled(mib, 1);
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  char* target = allocate(mib);
  must(launch_fill(source, mib, 2, 0, stream));
  must(cudaMemcpyAsync(target, source, mib, cudaMemcpyDeviceToDevice, stream));
  cudaGraph_t graph = nullptr;
  show("end", cudaStreamEndCapture(stream, &graph));
  tell("nothing ran yet", holds(source, mib, 1));
  cudaGraphExec_t executable = nullptr;
  show("instantiate", cudaGraphInstantiate(&executable, graph));
  for (int round = 0; round < 2; ++round) {
    char* bystander = allocate_filled(mib, 3);
    show("launch", cudaGraphLaunch(executable, stream));
    must(cudaStreamSynchronize(stream));
    tell("copied, and nothing else touched", holds(target, mib, 2) && holds(bystander, mib, 3));
    must(cudaFree(bystander));
  }
  show("free of the block made during the capture", cudaFree(target));
}

void show_allocation_is_back() {
  void* block = nullptr;
  show("allocation afterwards", cudaMalloc(&block, 1000));
  const BusyStream busy;
  busy.let_go_soon();
  show("free afterwards", cudaFree(block));
  tell("waited", busy.finished());
}

void odd_endings() {
  must(cudaFree(allocate(1000)));
  cudaStream_t stream = independent_stream();
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  show("stream destroyed", cudaStreamDestroy(stream));
  show_allocation_is_back();

  stream = independent_stream();
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  show("begun twice", cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  on_another_thread([&] { show("ended by another thread", end_and_discard(stream)); });
  show("ended again", end_and_discard(stream));
  show_allocation_is_back();

  show("begun on the legacy stream", cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal));
  show_allocation_is_back();

  must(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  void* block = nullptr;
  show("allocation during a capture of the per-thread stream", cudaMalloc(&block, 1000));
  show("its end", end_and_discard(cudaStreamPerThread));
  show_allocation_is_back();
}

/// Each pair of modes lets the other thread allocate at any moment, so no capture may be lost.
void racing_frees() {
  using Clock = std::chrono::steady_clock;
  cudaStream_t stream = independent_stream();
  must(launch_nothing(stream));
  for (const auto& modes : {std::pair{global, relaxed}, {thread_local_mode, global}, {relaxed, global}}) {
    constexpr int least_rounds = 200;
    std::atomic<int> frees = 0;
    std::atomic<int> rounds = 0;
    std::atomic<bool> done = false;
    std::thread freeing([&] {
      must(cudaSetDevice(0));
      set_thread_mode(modes.second.value);
      while (!done) {
        const int rounds_before = rounds;
        const auto pause = Clock::now() + std::chrono::milliseconds(5);
        for (; !done && Clock::now() < pause; ++frees) {
          must(cudaFree(allocate(frees % 8 == 0 ? 3 * mib : 1000)));
        }
        // The driver's locks are not fair: frees without end let only a few captures through in a second.
        while (!done && rounds == rounds_before) std::this_thread::yield();
      }
    });
    int lost = 0;
    const auto earliest_end = Clock::now() + std::chrono::milliseconds(100);
    for (; rounds < least_rounds || frees < least_rounds || Clock::now() < earliest_end; ++rounds) {
      must(cudaStreamBeginCapture(stream, modes.first.value));
      launch_nothing(stream);
      lost += end_and_discard(stream) != cudaSuccess;
    }
    done = true;
    freeing.join();
    show(std::string(modes.first.name) + " captures lost to a thread in " + modes.second.name + " mode", lost);
  }
}

const Registration registrations[] = {
    {"parity/capture-malloc", [] { in_every_mode(call_malloc); }},
    {"parity/capture-free", [] { in_every_mode(call_free); }},
    {"parity/capture-bad-free", [] { in_every_mode(call_bad_free); }},
    {"parity/capture-queries", [] { in_every_mode(call_queries); }},
    {"parity/capture-ways-to-wait", ways_to_wait},
    {"parity/capture-free-waits", free_still_waits},
    {"parity/capture-free-async", free_async},
    {"parity/capture-replay", replay},
    {"parity/capture-odd-endings", odd_endings},
    {"parity/capture-racing-frees", racing_frees},
};

}  // namespace scenario::parity::capture
