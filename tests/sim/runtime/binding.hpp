// How the runtime starts, and how it gives a thread a context: with the same driver calls as NVIDIA's, in the same
// order.
#pragma once

#include <cuda_runtime_api.h>

#include "tests/sim/kernel.hpp"
#include "tests/sim/runtime/driver_table.hpp"

namespace cudart {

/// A driver's or the runtime's code: the two agree on the numbers.
using Status = int;

/// Loads the driver on first use. Fails once the process has begun to exit.
Status start();

/// Valid once `start` has succeeded.
const DriverTable& driver();

/// Makes sure that the thread has a usable context: its current one, or else device 0's primary one.
Status bind();

/// Makes a device's primary context current, and sets it up if need be.
Status choose(int device);

/// Sets a device's primary context up, leaving the thread's binding alone.
Status prepare(int device);

/// A device's primary context, retained, for calls that name a device other than the thread's.
Status peer_context(int device, CUcontext& context);

/// Resets the current context, if it is a primary one.
Status reset();

/// The handle for every kernel. Loading it needs no context.
CUfunction any_kernel(bool has_effect);

cudaError_t& last_error();

inline bool is_device(int device) { return device >= 0 && device < driver().device_count; }

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// Runs a call that needs no context, and notes its failure for cudaGetLastError.
template <class Body>
cudaError_t unbound_call(Body body) {
  Status status = start();
  if (status == cudaSuccess) status = body();
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error() = static_cast<cudaError_t>(status);
  return static_cast<cudaError_t>(status);
}

template <class Body>
cudaError_t bound_call(Body body) {
  return unbound_call([&]() -> Status {
    if (const Status error = bind()) return error;
    return body();
  });
}

/// The stream-ordered allocator's way: try first, and bind only if the driver misses a context.
template <class Body>
cudaError_t optimistic_call(Body body) {
  return unbound_call([&]() -> Status {
    const Status status = body();
    if (status != CUDA_ERROR_INVALID_CONTEXT && status != CUDA_ERROR_CONTEXT_IS_DESTROYED) return status;
    if (const Status error = bind()) return error;
    return body();
  });
}

}  // namespace cudart
