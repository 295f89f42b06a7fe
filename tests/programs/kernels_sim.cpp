// The scenarios' kernels on the simulator, where a launch carries a description of its effect.

#include <cuda.h>

#include "tests/programs/kernels.hpp"
#include "tests/sim/kernel.hpp"

namespace scenario {
namespace {

void simulated_kernel() {}

cudaError_t launch_effect(sim::KernelEffect effect, cudaStream_t stream) {
  void* arguments[] = {&effect};
  return cudaLaunchKernel(reinterpret_cast<const void*>(simulated_kernel), 1, 1, arguments, sim::effect_follows,
                          stream);
}

}  // namespace

cudaError_t launch_nothing(cudaStream_t stream) { return launch_effect({}, stream); }

cudaError_t launch_fill(void* target, std::size_t bytes, unsigned char value, int delay_ms, cudaStream_t stream) {
  return launch_effect({.delay_ms = delay_ms, .target = target, .bytes = bytes, .value = value}, stream);
}

cudaError_t launch_touch(void* block, std::ptrdiff_t offset, bool writes, int delay_ms, cudaStream_t stream) {
  return launch_effect(
      {.delay_ms = delay_ms, .target = block, .bytes = 1, .value = 1, .offset = offset, .only_reads = !writes}, stream);
}

cudaError_t launch_until(const volatile int* flag, cudaStream_t stream) {
  return launch_effect({.until = flag}, stream);
}

// Through the driver, since the simulated runtime has only one kernel.
cudaError_t launch_with_stack() {
  static sim::KernelEffect effect{.stack_size = 4096};
  void* arguments[] = {&effect};
  return static_cast<cudaError_t>(cuLaunchKernel(reinterpret_cast<CUfunction>(&effect), 1, 1, 1, 1, 1, 1,
                                                 sim::effect_follows, nullptr, arguments, nullptr));
}

cudaError_t launch_configured(bool may_overlap) {
  static sim::KernelEffect effect;
  void* arguments[] = {&effect};
  CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = may_overlap ? 1 : 0;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, sim::effect_follows, nullptr, &overlap, 1};
  return static_cast<cudaError_t>(cuLaunchKernelEx(&config, reinterpret_cast<CUfunction>(&effect), arguments, nullptr));
}

// Late, as on a GPU: a call that does not wait must not meet the fault.
cudaError_t launch_fault(cudaStream_t stream) {
  return launch_effect({.delay_ms = 50, .target = nullptr, .bytes = 1}, stream);
}

}  // namespace scenario
