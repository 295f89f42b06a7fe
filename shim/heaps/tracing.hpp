// CORRAL_TRACE, for the ends of a heap's blocks.
#pragma once

#include "host/identity.hpp"
#include "shim/heaps/heap.hpp"
#include "shim/ledger/trace.hpp"

namespace corral {

/// Calls `free`. The trace must have that before another thread can be given the address, so it is told first, and told
/// of a new allocation if the free fails. Where that is likely, it is told afterwards.
[[gnu::noinline]] CUresult traced_free(Trace& trace, const Heap& heap, ApiCall call, const pool::Freeing& block,
                                       auto free) {
  if (heap.outlives_free(block.address)) return free();
  const Extent extent{block.address, block.requested};
  const bool likely_to_fail = heap.defers_to_driver();
  if (!likely_to_fail) trace.note(heap.device, call, host::thread_id(), extent);
  const CUresult result = free();
  if (likely_to_fail && result == CUDA_SUCCESS) trace.note(heap.device, call, host::thread_id(), extent);
  if (!likely_to_fail && result != CUDA_SUCCESS && heap.kind == Kind::device)
    trace.note(heap.device, ApiCall::malloc, block.tag.thread, extent);
  return result;
}

/// The heap's context has gone, and all its blocks with it.
inline void trace_end(Trace& trace, const Heap& heap) {
  if (!trace.wanted()) return;
  heap.blocks.walk([&](const pool::ChunkView& chunk) {
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.state == pool::BlockState::live)
        trace.note(heap.device, ApiCall::context_destroy, host::thread_id(), {block.address, block.requested});
    }
  });
}

}  // namespace corral
