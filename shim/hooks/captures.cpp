// The calls that begin and end graph captures.
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

int tid_for(const CallBase& call, CUstream stream) { return stream == CU_STREAM_PER_THREAD ? call.thread.tid : 0; }

template <class... Rest>
CUresult begin(Call<CUstream, Rest...>& call, CUstream stream, Rest... rest) {
  Captures::Capture capture{call.explicit_stream(stream), 0, nullptr};
  capture.tid = tid_for(call, capture.stream);
  call.process.driver.stream_context(capture.stream, &capture.context);
  call.process.captures.add(capture);
  for (Context& context : call.process.contexts.live()) context.waiter.finish_turn();
  if (call.real(stream, rest...) != CUDA_SUCCESS) call.process.captures.remove(capture.stream, capture.tid);
  return call.outcome;
}

}  // namespace

CUresult begin_capture_v1(Call<CUstream>& call, CUstream stream) { return begin(call, stream); }

CUresult begin_capture(Call<CUstream, CUstreamCaptureMode>& call, CUstream stream, CUstreamCaptureMode mode) {
  return begin(call, stream, mode);
}

CUresult begin_capture_to_graph(
    Call<CUstream, CUgraph, const CUgraphNode*, const void*, size_t, CUstreamCaptureMode>& call, CUstream stream,
    CUgraph graph, const CUgraphNode* dependencies, const void* edges, size_t count, CUstreamCaptureMode mode) {
  return begin(call, stream, graph, dependencies, edges, count, mode);
}

// Some failures end the capture and some do not, so the stream is asked.
CUresult end_capture(Call<CUstream, CUgraph*>& call, CUstream stream, CUgraph* graph) {
  CUstream named = call.explicit_stream(stream);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (call.real(stream, graph) != CUDA_SUCCESS) call.process.driver.is_capturing(named, &status);
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) call.process.captures.remove(named, tid_for(call, named));
  return call.outcome;
}

CUresult stream_destroy(Call<CUstream>& call, CUstream stream) {
  // Asked first: once the stream is gone, another thread may begin a capture on a new one with the same handle.
  const bool captured = call.process.captures.has(stream);
  if (call.real(stream) == CUDA_SUCCESS && captured) call.process.captures.remove(stream, 0);
  return call.outcome;
}

}  // namespace corral::hooks
