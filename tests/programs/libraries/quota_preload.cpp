// Somebody else's interposer, which holds the process to 1 GiB, and has the habits of those that containers load.
//
// It takes over dlsym, and answers RTLD_NEXT from its own place. It names its wrappers as the driver does, so where
// corral comes first those names mean corral's exports. QUOTA_PRIVATE makes its resolver give wrappers without a name.

#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>

#include "arch/arch.hpp"

namespace {

constexpr std::size_t quota = std::size_t{1} << 30;
std::size_t used = 0;

std::map<CUdeviceptr, std::size_t>& sizes() {
  static auto* const kept = new std::map<CUdeviceptr, std::size_t>;
  return *kept;
}

void* look_up(void* handle, const char* name) {
  void* found =
      reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", corral::arch::oldest_glibc))(handle, name);
  corral::arch::keep_frame(found);
  return found;
}

template <class Function>
Function drivers(Function /*of_this_type*/, const char* name) {
  return reinterpret_cast<Function>(look_up(dlopen("libcuda.so.1", RTLD_NOW), name));
}

CUresult allocate(CUdeviceptr* address, std::size_t size) {
  CUdevice device = 0;
  const auto ask_device = reinterpret_cast<decltype(&cuCtxGetDevice)>(look_up(RTLD_DEFAULT, "cuCtxGetDevice"));
  if (const CUresult error = ask_device != nullptr ? ask_device(&device) : CUDA_SUCCESS) return error;
  if (used + size > quota) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult result = drivers(&cuMemAlloc, "cuMemAlloc_v2")(address, size);
  if (result == CUDA_SUCCESS) used += sizes()[*address] = size;
  std::printf("quota used: %zu\n", used);
  return result;
}

CUresult release(CUdeviceptr address) {
  if (const auto known = sizes().extract(address)) used -= known.mapped();
  return drivers(&cuMemFree, "cuMemFree_v2")(address);
}

void* as_pointer(auto function) { return reinterpret_cast<void*>(function); }

CUresult resolve(const char* name, void** function, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* status) {
  const CUresult result = drivers(&cuGetProcAddress, "cuGetProcAddress_v2")(name, function, version, flags, status);
  const bool is_private = std::getenv("QUOTA_PRIVATE") != nullptr;
  const std::string_view asked = name;
  if (asked == "cuMemAlloc") *function = is_private ? as_pointer(allocate) : as_pointer(cuMemAlloc);
  if (asked == "cuMemFree") *function = is_private ? as_pointer(release) : as_pointer(cuMemFree);
  if (asked == "cuGetProcAddress" && version >= 12000) *function = as_pointer(cuGetProcAddress);
  return result;
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) { return allocate(address, size); }
CUresult cuMemFree(CUdeviceptr address) { return release(address); }
CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return resolve(name, function, version, flags, status);
}

void* dlsym(void* handle, const char* name) {
  Dl_info self{};
  if (handle == RTLD_NEXT || !std::string_view(name).starts_with("cu")) return look_up(handle, name);
  dladdr(&used, &self);
  void* own = look_up(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  return own != nullptr ? own : look_up(handle, name);
}

}  // extern "C"
