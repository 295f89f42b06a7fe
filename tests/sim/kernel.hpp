// How a test gives a simulated kernel an effect, since the simulator runs no device code.
#pragma once

#include <cstddef>

namespace sim {

/// A launch that asks for this much shared memory has a KernelEffect as its first argument. Others do nothing.
constexpr unsigned effect_follows = 0x51AEFFEC;

/// Stays busy for `delay_ms` and until `*until` is not zero, then fills the target. An unmapped target is a fault.
struct KernelEffect {
  int delay_ms = 0;
  const volatile int* until = nullptr;
  void* target = nullptr;
  std::size_t bytes = 0;
  unsigned char value = 0;
  std::size_t stack_size = 0;  ///< That each of its threads needs.
  std::ptrdiff_t offset = 0;   ///< From the target, as a kernel's own indexing adds it.
  bool only_reads = false;
};

/// The name of such a launch's kernel: `touch(Effect)`.
constexpr const char* effect_kernel = "_Z5touch6Effect";

}  // namespace sim
