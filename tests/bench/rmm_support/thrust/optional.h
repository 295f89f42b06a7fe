// RMM 22.06 uses thrust::optional, which CUDA 13 no longer has.
#pragma once

#include <optional>

namespace thrust {
using std::nullopt;
using std::optional;
}  // namespace thrust
