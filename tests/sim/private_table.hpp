// What the driver tells the runtime and NVML without a public call, as NVIDIA's does through cuGetExportTable.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace sim {

struct PrivateTable {
  /// The handle of a device's primary context, active or not.
  CUcontext (*primary_context)(CUdevice device);
  bool (*is_active)(CUcontext context);
  /// Notes that the runtime has met this context. The note goes when the context is reset or destroyed.
  void (*attach)(CUcontext context);
  bool (*current_is_attached)();
  /// What this process holds on a physical GPU: zero without a context there.
  std::size_t (*used_bytes)(int gpu);
};

constexpr CUuuid private_table_id = {"simulated table"};

}  // namespace sim
