// An IPC handle for one block of a chunk.
//
// The driver's handle names the chunk, and about two thirds of its 64 bytes are zero. Leaving those out makes room
// for the block's offset and size, so nothing needs to be kept in a file, and the driver alone decides who may open
// it. The bytes by which the driver finds an allocation are left zero, so an importer without corral gets an error.
#pragma once

#include <cuda.h>

#include <optional>

#include "base/units.hpp"

namespace corral {

struct BlockHandle {
  CUipcMemHandle chunk;
  Bytes offset;
  Bytes size;
};

/// None if the driver's handle has too few zeros, or is not laid out as expected.
std::optional<CUipcMemHandle> pack(const BlockHandle& block);

/// None if it is not one of ours.
std::optional<BlockHandle> unpack(const CUipcMemHandle& handle);

}  // namespace corral
