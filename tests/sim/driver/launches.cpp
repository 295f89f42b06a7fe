// Kernels and host callbacks. No code is ever loaded, so any pointer that is not null will do as a kernel.

#include <cstring>

#include "tests/sim/driver/calls.hpp"
#include "tests/sim/kernel.hpp"

namespace sim {
namespace {

Task task_with(const KernelEffect& kernel) {
  const auto effect = [kernel] {
    if (kernel.bytes == 0) return CUDA_SUCCESS;
    if (!driver().memory.is_mapped(address_of(kernel.target), kernel.bytes)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    std::memset(kernel.target, kernel.value, kernel.bytes);
    return CUDA_SUCCESS;
  };
  return {effect, std::chrono::milliseconds(kernel.delay_ms), kernel.until};
}

}  // namespace

CUresult launch_kernel(CUfunction function, unsigned shared_bytes, void** arguments, CUstream handle) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (!function) return CUDA_ERROR_INVALID_HANDLE;
    if (shared_bytes != effect_follows) return enqueue(stream, {});
    const auto& kernel = *static_cast<const KernelEffect*>(arguments[0]);
    if (Context& owner = *stream.context->owner; kernel.stack_size > owner.stack_size) {
      constexpr std::size_t resident_threads = std::size_t{2048} * multiprocessor_count;
      if (!take_for_driver(owner, (kernel.stack_size - owner.stack_size) * resident_threads))
        return CUDA_ERROR_OUT_OF_MEMORY;
      owner.stack_size = kernel.stack_size;
    }
    return enqueue(stream, task_with(kernel));
  });
}

CUresult launch_callback(CUstream handle, CUhostFn function, void* argument) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (!function) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, {.callback = [=] { function(argument); }});
  });
}

extern "C" {

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned, CUlibraryOption*,
                           void**, unsigned) {
  return enter([&] { return answer(library, static_cast<CUlibrary>(const_cast<void*>(code))); });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char*) {
  return enter([&] { return answer(kernel, reinterpret_cast<CUkernel>(library)); });
}

CUresult cuLibraryUnload(CUlibrary) {
  return enter([] { return CUDA_SUCCESS; });
}

}  // extern "C"
}  // namespace sim
