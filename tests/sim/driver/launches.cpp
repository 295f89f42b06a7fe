// Kernels and host callbacks. No code is ever loaded, so any pointer that is not null will do as a kernel.

#include <algorithm>
#include <cstring>

#include "arch/inspect_kernel.hpp"
#include "tests/sim/driver/calls.hpp"
#include "tests/sim/kernel.hpp"

namespace sim {
namespace {

Task task_with(const KernelEffect& kernel, CUdevice device) {
  const auto effect = [kernel, device] {
    const CUdeviceptr start = address_of(kernel.target) + kernel.offset;
    if (kernel.bytes == 0) return CUDA_SUCCESS;
    if (!driver().memory.can_reach(device, start, kernel.bytes)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (!kernel.only_reads) std::memset(host_view(start), kernel.value, kernel.bytes);
    return CUDA_SUCCESS;
  };
  return {effect, std::chrono::milliseconds(kernel.delay_ms), kernel.until};
}

/// As a GPU does: other threads poll such a word without a lock.
void signal_host(CUdeviceptr address, std::uint32_t value) {
  std::atomic_ref(*static_cast<std::uint32_t*>(host_view(address))).store(value);
}

/// What the guard's kernel does.
Task inspection(const corral::arch::InspectedSpan* first, unsigned count, CUdevice device) {
  return {[spans = std::vector(first, first + count), device] {
    static const auto& pattern = *new std::vector(page_size, corral::arch::pattern_byte);  // For use at exit too.
    for (const auto& [begin, end, flag] : spans) {
      if (end - begin > page_size || !driver().memory.can_reach(device, begin, end - begin))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
      if (flag == 0) std::memset(host_view(begin), corral::arch::pattern_byte, end - begin);
      if (flag != 0 && std::memcmp(host_view(begin), pattern.data(), end - begin) != 0) signal_host(flag, 1);
    }
    return CUDA_SUCCESS;
  }};
}

CUresult name_of(const char** name, const void* handle, bool is_kernel) {
  return enter([&] {
    const Code* code = driver().code.find(handle);
    return code && code->is_kernel == is_kernel ? answer(name, code->name.c_str()) : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUresult parameter_of(const void* handle, bool is_kernel, std::size_t index, std::size_t* offset, std::size_t* size) {
  const char* name = nullptr;
  if (const CUresult error = name_of(&name, handle, is_kernel)) return error;
  if (index > 0 || std::string_view(name) != effect_kernel) return CUDA_ERROR_INVALID_VALUE;
  *size = sizeof(KernelEffect);
  return answer(offset, 0);
}

}  // namespace

void* code_named(const char* name, const void* container, bool is_kernel) {
  Code*& code = driver().code_by_name[{container, name}];
  return code ? code : code = driver().code.add({name, is_kernel});
}

CUresult write_value(CUstream handle, CUdeviceptr address, std::uint32_t value) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (!driver().memory.containing(address)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, {[=] {
                     signal_host(address, value);
                     return CUDA_SUCCESS;
                   }});
  });
}

CUresult launch_kernel(CUfunction function, unsigned blocks, unsigned shared_bytes, void** arguments, CUstream handle) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (!function) return CUDA_ERROR_INVALID_HANDLE;
    const CUdevice device = stream.context->device;
    if (const Code* code = driver().code.find(function); code && code->name == corral::arch::inspect_name)
      return enqueue(stream, inspection(static_cast<const corral::arch::InspectedSpan*>(arguments[0]), blocks, device));
    if (shared_bytes != effect_follows) return enqueue(stream, {});
    const auto& kernel = *static_cast<const KernelEffect*>(arguments[0]);
    if (Context& owner = *stream.context->owner; kernel.stack_size > owner.stack_size) {
      constexpr std::size_t resident_threads = std::size_t{2048} * multiprocessor_count;
      if (!take_for_driver(owner, (kernel.stack_size - owner.stack_size) * resident_threads))
        return CUDA_ERROR_OUT_OF_MEMORY;
      owner.stack_size = kernel.stack_size;
    }
    return enqueue(stream, task_with(kernel, device));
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

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return enter([&] { return answer(kernel, reinterpret_cast<CUkernel>(code_named(name, library, true))); });
}

CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel kernel, CUdevice) {
  return enter_context([&](const Context& context) {
    Code* code = driver().code.find(kernel);
    if (code == nullptr) return CUDA_ERROR_INVALID_HANDLE;
    code->is_loaded = code->is_loaded || take_for_driver(*context.owner, page_size) != nullptr;
    return code->is_loaded ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) { return name_of(name, kernel, true); }
CUresult cuFuncGetName(const char** name, CUfunction function) { return name_of(name, function, false); }

CUresult cuKernelGetParamInfo(CUkernel kernel, std::size_t index, std::size_t* offset, std::size_t* size) {
  return parameter_of(kernel, true, index, offset, size);
}

CUresult cuFuncGetParamInfo(CUfunction function, std::size_t index, std::size_t* offset, std::size_t* size) {
  return parameter_of(function, false, index, offset, size);
}

CUresult cuLibraryUnload(CUlibrary) {
  return enter([] { return CUDA_SUCCESS; });
}

}  // extern "C"
}  // namespace sim
