// The ceiling for any pool: a preload that keeps freed allocations by exact size, waits in every free, and records
// nothing. It never gives memory back and knows one context, so it is no use for real programs.
// With BARE_CACHE_EVENT set, it waits as corral must: by an event, which ends no other thread's graph capture.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "arch/arch.hpp"

namespace {

using Resolver = CUresult (*)(const char*, void**, int, cuuint64_t, CUdriverProcAddressQueryResult*);

struct Cache {
  Resolver resolve = nullptr;
  CUresult (*allocate)(CUdeviceptr*, std::size_t) = nullptr;
  CUresult (*free)(CUdeviceptr) = nullptr;
  CUresult (*synchronize)() = nullptr;

  std::mutex mutex;
  std::unordered_map<std::size_t, std::vector<CUdeviceptr>> shelves;
  std::unordered_map<CUdeviceptr, std::vector<CUdeviceptr>*> shelf_of;
};

Cache& cache() {
  static auto* const one = new Cache;
  return *one;
}

CUresult cached_allocate(CUdeviceptr* result, std::size_t size) {
  Cache& self = cache();
  const std::lock_guard lock(self.mutex);
  std::vector<CUdeviceptr>& shelf = self.shelves[size];
  if (!shelf.empty()) {
    *result = shelf.back();
    shelf.pop_back();
    return CUDA_SUCCESS;
  }
  const CUresult status = self.allocate(result, size);
  if (status == CUDA_SUCCESS) self.shelf_of[*result] = &shelf;
  return status;
}

template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  cache().resolve(name, &function, 12050, 0, nullptr);
  return reinterpret_cast<Function*>(function);
}

CUresult wait_by_event() {
  static auto* const record = driver_function<CUresult(CUcontext, CUevent)>("cuCtxRecordEvent");
  static auto* const query = driver_function<decltype(cuEventQuery)>("cuEventQuery");
  static auto* const synchronize = driver_function<decltype(cuEventSynchronize)>("cuEventSynchronize");
  thread_local CUcontext context = nullptr;
  thread_local CUevent event = nullptr;
  if (event == nullptr) {
    driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&context);
    driver_function<decltype(cuEventCreate)>("cuEventCreate")(&event, CU_EVENT_DISABLE_TIMING);
  }
  CUresult status = record(context, event);
  if (status == CUDA_SUCCESS) status = query(event);
  return status == CUDA_ERROR_NOT_READY ? synchronize(event) : status;
}

CUresult cached_free(CUdeviceptr address) {
  Cache& self = cache();
  if (address == 0) return self.free(address);
  const CUresult status = self.synchronize();
  const std::lock_guard lock(self.mutex);
  const auto known = self.shelf_of.find(address);
  if (known == self.shelf_of.end()) return self.free(address);
  known->second->push_back(address);
  return status;
}

CUresult resolve(const char* name, void** function, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* found) {
  Cache& self = cache();
  const CUresult status = self.resolve(name, function, version, flags, found);
  const auto replace = [&](auto& original, auto replacement) {
    original = reinterpret_cast<decltype(replacement)>(*function);
    *function = reinterpret_cast<void*>(replacement);
  };
  const std::string_view asked = status == CUDA_SUCCESS && version >= 3020 ? name : "";
  if (asked == "cuGetProcAddress" && version >= 12000) *function = reinterpret_cast<void*>(resolve);
  if (asked == "cuMemAlloc") replace(self.allocate, cached_allocate);
  if (asked == "cuMemFree") {
    replace(self.free, cached_free);
    const bool by_event = std::getenv("BARE_CACHE_EVENT") != nullptr;
    self.synchronize = by_event ? wait_by_event : driver_function<CUresult()>("cuCtxSynchronize");
  }
  return status;
}

}  // namespace

extern "C" void* dlsym(void* handle, const char* name) noexcept {
  void* found =
      reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", corral::arch::oldest_glibc))(handle, name);
  if (found == nullptr || std::string_view(name) != "cuGetProcAddress_v2") return found;
  cache().resolve = reinterpret_cast<Resolver>(found);
  return reinterpret_cast<void*>(resolve);
}
