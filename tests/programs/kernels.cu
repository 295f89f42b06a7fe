// The scenarios' kernels on a real GPU.

#include <algorithm>

#include "tests/programs/kernels.hpp"

namespace scenario {
namespace {

__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// One kernel does every job: CUDA loads a kernel at its first launch, and loading waits for those that are running.
__global__ void wait_then_fill(int delay_ms, const volatile int* flag, unsigned char* target, std::size_t bytes,
                               unsigned char value) {
  const unsigned long long end = nanoseconds() + delay_ms * 1000000ULL;
  while (delay_ms > 0 && nanoseconds() < end) __nanosleep(1000);
  while (flag && *flag == 0) __nanosleep(1000);
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t index = blockIdx.x * blockDim.x + threadIdx.x; index < bytes; index += stride) target[index] = value;
}

__global__ void touch(volatile unsigned char* block, std::ptrdiff_t offset, bool writes, int delay_ms) {
  const unsigned long long end = nanoseconds() + delay_ms * 1000000ULL;
  while (nanoseconds() < end) __nanosleep(1000);
  if (writes || block[offset] == 0x5A) block[writes ? offset : 0] = 1;
}

__global__ void use_stack(int* result, int index) {
  volatile int values[1024];
  for (int each = 0; each < 1024; ++each) values[each] = each;
  if (result) *result = values[index];
}

// Unlike <<<>>> with cudaGetLastError, this does not return an earlier call's error.
cudaError_t launch(int delay_ms, const volatile int* flag, void* target, std::size_t bytes, unsigned char value,
                   cudaStream_t stream) {
  // Few enough blocks to start together, and to leave room for other streams.
  const auto blocks = static_cast<unsigned>(std::min<std::size_t>(bytes / 4096 + 1, 32));
  void* arguments[] = {&delay_ms, &flag, &target, &bytes, &value};
  return cudaLaunchKernel(wait_then_fill, blocks, bytes > 1 ? 256 : 1, arguments, 0, stream);
}

}  // namespace

cudaError_t launch_nothing(cudaStream_t stream) { return launch(0, nullptr, nullptr, 0, 0, stream); }

cudaError_t launch_fill(void* target, std::size_t bytes, unsigned char value, int delay_ms, cudaStream_t stream) {
  return launch(delay_ms, nullptr, target, bytes, value, stream);
}

cudaError_t launch_touch(void* block, std::ptrdiff_t offset, bool writes, int delay_ms, cudaStream_t stream) {
  touch<<<1, 1, 0, stream>>>(static_cast<unsigned char*>(block), offset, writes, delay_ms);
  return cudaGetLastError();
}

cudaError_t launch_until(const volatile int* flag, cudaStream_t stream) {
  return launch(0, flag, nullptr, 0, 0, stream);
}

cudaError_t launch_with_stack() {
  int* result = nullptr;
  int index = 0;
  void* arguments[] = {&result, &index};
  return cudaLaunchKernel(use_stack, 1, 1, arguments);
}

cudaError_t launch_configured(bool may_overlap) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = may_overlap ? 1 : 0;
  const cudaLaunchConfig_t config{1, 1, 0, nullptr, &overlap, 1};
  return cudaLaunchKernelEx(&config, wait_then_fill, 0, nullptr, nullptr, 0, 0);
}

cudaError_t launch_fault(cudaStream_t stream) { return launch(0, nullptr, nullptr, 1, 0, stream); }

}  // namespace scenario
