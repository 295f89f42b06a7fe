// Stream capture: which calls it forbids, and the graphs that come of it. A graph runs its nodes in the order captured.

#include <algorithm>
#include <utility>

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

template <class Predicate>
CUresult lose_captures(CUresult error, Predicate affected) {
  CUresult result = CUDA_SUCCESS;
  for (const auto& capture : driver().captures) {
    if (!affected(*capture)) continue;
    capture->lost = true;
    result = error;
  }
  return result;
}

bool joins_legacy_stream(const Capture& capture, const Stream& stream) {
  const auto blocks = [&](const Stream& member) { return member.blocking && member.context == stream.context; };
  return stream.id == Stream::legacy && std::any_of(capture.streams.begin(), capture.streams.end(), blocks);
}

CUresult destroy_graph(const void* handle) {
  return enter([&] {
    if (const auto taken = driver().graph_memory.extract(handle)) give_back(taken.mapped());
    return driver().graphs.remove(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

}  // namespace

std::shared_ptr<Capture> capture_of(const Stream& stream) {
  for (const auto& capture : driver().captures) {
    if (std::find(capture->streams.begin(), capture->streams.end(), stream) != capture->streams.end()) return capture;
  }
  return nullptr;
}

CUresult refuse_if_unsafe() {
  return lose_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [](const Capture& capture) {
    const CUstreamCaptureMode thread_mode = this_thread().capture_mode;
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
    if (capture.thread == this_thread_id()) return true;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

CUresult refuse_if_capturing(const Context& context) {
  return lose_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture& capture) {
    const Context* capturing = capture.streams.front().context;
    return capturing == &context || capturing->owner == &context;
  });
}

CUresult refuse_if_implicit(const Stream& stream) {
  return lose_captures(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                       [&](const Capture& capture) { return joins_legacy_stream(capture, stream); });
}

CUresult enqueue(const Stream& stream, Task task) {
  if (const CUresult error = refuse_if_implicit(stream)) return error;
  if (const auto capture = capture_of(stream)) {
    if (capture->lost) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    capture->graph.push_back(std::move(task));
  } else {
    driver().engine.submit(stream, std::move(task));
  }
  return CUDA_SUCCESS;
}

CUresult begin_capture(CUstream handle, CUstreamCaptureMode mode) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (stream.id == Stream::legacy) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (capture_of(stream)) return CUDA_ERROR_ILLEGAL_STATE;
    driver().captures.push_back(std::make_shared<Capture>(Capture{mode, this_thread_id(), {stream}}));
    return CUDA_SUCCESS;
  });
}

CUresult end_capture(CUstream handle, CUgraph* graph) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (graph) *graph = nullptr;
    const auto capture = capture_of(stream);
    if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->streams.front() != stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    std::erase(driver().captures, capture);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != this_thread_id()) {
      return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    }
    if (capture->lost) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (graph) *graph = reinterpret_cast<CUgraph>(driver().graphs.add(std::move(capture->graph)));
    return CUDA_SUCCESS;
  });
}

CUresult capture_status(CUstream handle, CUstreamCaptureStatus* status) {
  return enter_stream(handle, [&](const Stream& stream) {
    for (const auto& capture : driver().captures) {
      if (joins_legacy_stream(*capture, stream)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
    const auto capture = capture_of(stream);
    if (!capture) return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
    return answer(status, capture->lost ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE);
  });
}

CUresult launch_graph(CUgraphExec graph, CUstream handle) {
  return enter_stream(handle, [&](const Stream& stream) {
    const Graph* nodes = driver().graphs.find(graph);
    if (!nodes) return CUDA_ERROR_INVALID_VALUE;
    for (const Task& node : *nodes) {
      if (const CUresult error = enqueue(stream, node)) return error;
    }
    return CUDA_SUCCESS;
  });
}

extern "C" {

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (!is_initialised()) return CUDA_ERROR_NOT_INITIALIZED;
  if (!mode) return CUDA_ERROR_INVALID_VALUE;
  std::swap(*mode, this_thread().capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return enter_context([&](const Context& context) {
    const Graph* nodes = driver().graphs.find(graph);
    if (!executable || !nodes) return CUDA_ERROR_INVALID_VALUE;
    constexpr std::size_t nodes_in_a_page = 700;
    const std::size_t bytes = nodes->size() / nodes_in_a_page * page_size;
    const Reservation* memory = bytes > 0 ? take_for_driver(context, bytes) : nullptr;
    if (bytes > 0 && !memory) return CUDA_ERROR_OUT_OF_MEMORY;
    *executable = reinterpret_cast<CUgraphExec>(driver().graphs.add(*nodes));
    if (memory) driver().graph_memory[*executable] = memory;
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy_graph(graph); }

CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy_graph(executable); }

}  // extern "C"
}  // namespace sim
