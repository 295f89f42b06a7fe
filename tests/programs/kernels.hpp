// The GPU work that scenarios launch: kernels.cu on a GPU, kernels_sim.cpp on the simulator.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace scenario {

/// Runs a kernel that does nothing.
cudaError_t launch_nothing(cudaStream_t stream = nullptr);

/// Runs a kernel that stays busy for `delay_ms` and only then sets `bytes` bytes at `target` to `value`.
cudaError_t launch_fill(void* target, std::size_t bytes, unsigned char value, int delay_ms = 0,
                        cudaStream_t stream = nullptr);

/// Runs a kernel called `touch`, which is given `block` and reads or writes the byte at `offset` from it.
cudaError_t launch_touch(void* block, std::ptrdiff_t offset, bool writes, int delay_ms = 0,
                         cudaStream_t stream = nullptr);

/// Runs a kernel that spins until `*flag`, in pinned host memory, is not zero.
cudaError_t launch_until(const volatile int* flag, cudaStream_t stream = nullptr);

/// Runs a kernel that does nothing, and says whether it may start before the one ahead of it has ended.
cudaError_t launch_configured(bool may_overlap);

/// Runs a kernel whose threads each need 4 KiB of local memory.
cudaError_t launch_with_stack();

/// Runs a kernel that writes to an illegal address, which leaves its context with error 700.
cudaError_t launch_fault(cudaStream_t stream = nullptr);

}  // namespace scenario
