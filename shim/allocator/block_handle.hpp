// An IPC handle for one block of a chunk.
//
// The driver's small allocations share pages, so its handle names some pages, with an offset and a size within them.
// With the block's offset and size in those places it is the handle of that block, in any process.
#pragma once

#include <cuda.h>

#include <optional>

#include "base/units.hpp"

namespace corral {

/// `handle` is the driver's for `allocation`, which holds `block`. None if it is not laid out as expected.
std::optional<CUipcMemHandle> narrow(const CUipcMemHandle& handle, Extent allocation, Extent block);

}  // namespace corral
