// What PyTorch's libc10_cuda calls in its libc10.
#pragma once

#include <cstddef>
#include <cstdint>

namespace c10 {

struct Device {
  std::int8_t type = 1;
  std::int8_t index = 0;
};

void reportMemoryUsageToProfiler(void* block, std::int64_t change, std::size_t allocated, std::size_t reserved,
                                 Device device);
void reportOutOfMemoryToProfiler(std::int64_t size, std::size_t allocated, std::size_t reserved, Device device);

}  // namespace c10
