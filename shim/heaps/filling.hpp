// CORRAL_FILL: what a block holds when the program gets it.
#pragma once

#include "shim/heaps/heap.hpp"

namespace corral {

/// Of the host's kinds, only what a heap may have reused is filled. A new managed block may be sparse, or larger than
/// the device.
[[gnu::noinline]] inline void fill_block(settings::Fill fill, Heap& heap, Extent block, bool is_new) {
  if (heap.kind == Kind::device || (heap.reuses() && !(is_new && heap.kind == Kind::managed)))
    heap.backing->fill(block.start, block.size, fill == settings::Fill::zero ? 0 : 0xFF);
}

}  // namespace corral
