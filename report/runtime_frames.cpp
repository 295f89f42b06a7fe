#include "report/runtime_frames.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace corral::report {
namespace {

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// A C function named like the runtime's. NVIDIA ships no debug information, so one that has some is the program's.
bool is_runtime_entry(const Frame& frame) {
  const std::string_view name = frame.function;
  return name.size() > 4 && name.starts_with("cuda") && name[4] >= 'A' && name[4] <= 'Z' && frame.file.empty() &&
         name.find('(') == std::string_view::npos;
}

bool is_runtime_internal(const Frame& frame) {
  const std::string_view name = frame.function;
  return is_module(frame.module, "libcudart") || name.starts_with("libcudart_static_") || name.starts_with("__cuda") ||
         name.find("cudart::") != std::string_view::npos;
}

/// The C++ overloads of cuda_runtime.h, what nvcc writes for <<<>>>, and the functions of corral.h.
bool is_runtime_wrapper(const Frame& frame) {
  const std::string_view file = file_name(frame.file);
  const std::string_view name = frame.function;
  return file == "cuda_runtime.h" || file == "device_functions.h" || file.ends_with(".stub.c") ||
         name.starts_with("corral_pool_") || name.starts_with("__device_stub") || name.starts_with("cudaError cuda") ||
         name.starts_with("__cudaLaunch");
}

}  // namespace

bool is_module(std::string_view path, std::string_view name) {
  const std::size_t file = path.rfind('/') + 1;
  std::size_t end = path.find(".so.", file);
  if (end == std::string_view::npos && !path.ends_with(".so")) return false;
  end = std::min(end, path.size() - 3);
  // A wheel's copy of a library has a hash after its name: libcublas-0a1b2c3d.so.12.
  if (end - file > 9 && path[end - 9] == '-' && path.find_first_not_of("0123456789abcdef", end - 8) == end) end -= 9;
  const auto matches = [&](const std::string& pattern, std::size_t begin) {
    return fnmatch(pattern.c_str(), std::string(path.substr(begin, end - begin)).c_str(), 0) == 0;
  };
  if (name.find('/') == std::string_view::npos) return matches(std::string(name), file);
  // An environment is often named after a package.
  const std::size_t packages = path.rfind("-packages/");
  return packages != std::string_view::npos ? matches("-packages/" + std::string(name), packages)
                                            : matches("*/" + std::string(name), 0);
}

bool is_system_library(std::string_view module) {
  constexpr std::array names{"libc",      "libc-2.*", "libpthread", "libpthread-2.*", "libstdc++",
                             "ld-linux*", "libcuda",  "libasan",    "libtsan"};
  return std::any_of(names.begin(), names.end(), [&](auto name) { return is_module(module, name); });
}

std::string drop_runtime_frames(std::vector<Frame>& frames, std::size_t unnamed) {
  std::string call;
  std::size_t count = 0;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const Frame& frame = frames[index];
    if (is_runtime_entry(frame) && call.empty()) {
      call = frame.function.substr(0, frame.function.find_first_of("_."));
    } else if (frame.function.starts_with("__cudaLaunchKernel")) {
      call = "cudaLaunchKernel";
    } else if (!is_runtime_internal(frame) && !is_runtime_wrapper(frame)) {
      // A function without a name may still be the runtime's, if a named one comes after it.
      if (frame.function.empty() && call.empty()) continue;
      break;
    }
    count = index + 1;
  }
  frames.erase(frames.begin(), frames.begin() + static_cast<std::ptrdiff_t>(count > 0 ? count : unnamed));
  return call;
}

std::string runtime_name(std::string_view driver_call) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 33> prefixes{{
      {"cuMemCreate", "cuMemCreate"},
      {"cuCtxCreate", "cuCtxCreate"},
      {"cuModule", "cuModule"},
      {"cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRetain"},
      {"cuMemAllocHost", "cudaMallocHost"},
      {"cuMemAlloc", "cudaMalloc"},
      {"cuMemFree", "cudaFree"},
      {"cuMemHostAlloc", "cudaHostAlloc"},
      {"cuMemHost", "cudaHost"},
      {"cuMemcpyHtoD", "cudaMemcpy"},
      {"cuMemcpyDtoH", "cudaMemcpy"},
      {"cuMemcpyDtoD", "cudaMemcpy"},
      {"cuMemcpy2DUnaligned", "cudaMemcpy2D"},
      {"cuMemsetD2D8", "cudaMemset2D"},
      {"cuMemsetD8", "cudaMemset"},
      {"cuMemsetD32", "cudaMemset"},
      {"cuArray3DCreate", "cudaMallocArray"},
      {"cuArrayDestroy", "cudaFreeArray"},
      {"cuMipmappedArrayCreate", "cudaMallocMipmappedArray"},
      {"cuMipmappedArrayDestroy", "cudaFreeMipmappedArray"},
      {"cuDevicePrimaryCtxSetFlags", "cudaSetDeviceFlags"},
      {"cuDevicePrimaryCtxReset", "cudaDeviceReset"},
      {"cuCtxSetFlags", "cudaSetDeviceFlags"},
      {"cuCtxGetFlags", "cudaGetDeviceFlags"},
      {"cuCtx", "cudaDevice"},
      {"cuGraphInstantiateWithFlags", "cudaGraphInstantiate"},
      {"cuTexObjectCreate", "cudaCreateTextureObject"},
      {"cuTexObjectDestroy", "cudaDestroyTextureObject"},
      {"cuSurfObjectCreate", "cudaCreateSurfaceObject"},
      {"cuSurfObjectDestroy", "cudaDestroySurfaceObject"},
      {"cuFuncGetAttribute", "cudaFuncGetAttributes"},
      {"cuKernelGetAttribute", "cudaFuncGetAttributes"},
      {"cu", "cuda"},
  }};
  driver_call = driver_call.substr(0, driver_call.find('_'));
  for (const auto& [driver, runtime] : prefixes) {
    if (driver_call.starts_with(driver)) return std::string(runtime).append(driver_call.substr(driver.size()));
  }
  return std::string(driver_call);
}

}  // namespace corral::report
