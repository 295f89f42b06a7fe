// What torch.cuda.empty_cache() would give back.
#pragma once

#include "shim/ledger/ledger.hpp"

namespace corral {

/// PyTorch's segments, and the pages of its expandable ones, in which no tensor lies.
Bytes releasable_by_pytorch(Ledger& ledger, const Device& device, const StackTable& stacks);

}  // namespace corral
