// The pickled snapshot that torch.cuda._memory_viz and PyTorch's memory viewer read. A chunk is its segment.
#pragma once

#include "cli/input/trace.hpp"

namespace corral::cli {

/// The chunks at the end, with their stacks, and the latest calls on them.
std::string pytorch_snapshot(const report::Report& report);

/// The whole history, as the pool would have placed it under the default settings.
std::string pytorch_snapshot(const Trace& trace);

}  // namespace corral::cli
