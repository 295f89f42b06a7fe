// The calls that begin and end graph captures.
#include "shim/hooks/hooks.hpp"

namespace corral::hooks {
namespace {

int tid_for(const CallBase& call, CUstream stream) { return stream == CU_STREAM_PER_THREAD ? call.thread.tid : 0; }

}  // namespace

void note_capture_begins(CallBase& call, CUstream stream, bool makes_graph) {
  Captures::Capture capture{call.explicit_stream(stream), 0, nullptr, makes_graph};
  capture.tid = tid_for(call, capture.stream);
  call.process.driver.stream_context(capture.stream, &capture.context);
  call.process.contexts.captures.add(capture);
  for (Context& context : call.process.contexts.live()) context.waiter.before_capture();
}

bool note_capture_ended(CallBase& call, CUstream stream) {
  return call.process.contexts.captures.remove(call.explicit_stream(stream),
                                               tid_for(call, call.explicit_stream(stream)));
}

// Some failures end the capture and some do not, so the stream is asked.
CUresult end_capture(Call<CUstream, CUgraph*>& call, CUstream stream, CUgraph* graph) {
  const bool over = call.real(stream, graph) == CUDA_SUCCESS || !call.is_capturing(stream);
  const bool made_graph = over && note_capture_ended(call, stream) && call.outcome == CUDA_SUCCESS && graph != nullptr;
  return made_graph ? record_creation(call, {}, Kind::graph, key_of(*graph)) : call.outcome;
}

CUresult end_capture_to_cig(Call<CUstream>& call, CUstream stream) {
  if (call.real(stream) == CUDA_SUCCESS) note_capture_ended(call, stream);
  return call.outcome;
}

CUresult stream_destroy(Call<CUstream>& call, CUstream stream) {
  // Asked first: once the stream is gone, another thread may begin a capture on a new one with the same handle.
  const bool captured = call.process.contexts.captures.has(stream);
  if (destroy(call, {}, Kind::stream, stream) == CUDA_SUCCESS && captured)
    call.process.contexts.captures.remove(stream, 0);
  return call.outcome;
}

CUresult graph_destroy(Call<CUgraph>& call, CUgraph graph) { return destroy(call, {}, Kind::graph, graph); }

}  // namespace corral::hooks
