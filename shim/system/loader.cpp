#include "shim/system/loader.hpp"

#include <dlfcn.h>

#include <atomic>

#include "arch/arch.hpp"

namespace corral {
namespace {

Dlsym known_dlsym = nullptr;
std::atomic<void*> known_driver{nullptr};

}  // namespace

CORRAL_BARE Dlsym find_next_dlsym() {
  Dlsym next = __atomic_load_n(&known_dlsym, __ATOMIC_RELAXED);
  if (next == nullptr) {
    const auto in_libc = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", arch::oldest_glibc));
    next = reinterpret_cast<Dlsym>(in_libc(RTLD_NEXT, "dlsym"));
    __atomic_store_n(&known_dlsym, next, __ATOMIC_RELAXED);
  }
  return next;
}

void* next_dlsym(void* handle, const char* name) {
  void* found = find_next_dlsym()(handle, name);
  arch::keep_frame(found);  // For RTLD_NEXT the caller must be this library.
  return found;
}

void* module_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

bool is_ours(const void* address) { return module_of(address) == module_of(&known_driver); }

void* in_local_scope(const void* caller, const char* name) {
  Dl_info info{};
  void* module = dladdr(caller, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (module == nullptr) return nullptr;
  void* found = next_dlsym(module, name);
  dlclose(module);
  return found != nullptr && !is_ours(found) ? found : nullptr;
}

void* driver_export(const char* symbol) {
  void* driver = known_driver.load(std::memory_order_acquire);
  if (driver == nullptr) {
    // The handle is never closed, so the functions stay where we found them.
    driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver != nullptr) known_driver.store(driver, std::memory_order_release);
  }
  void* found = driver != nullptr ? next_dlsym(driver, symbol) : nullptr;
  if (found == nullptr) dlerror();
  return found;
}

void* next_definition(const char* symbol) {
  void* own = driver_export(symbol);
  // A wrapper can reach the driver through RTLD_NEXT only if the driver is in the global scope.
  const bool driver_is_global = next_dlsym(RTLD_NEXT, "cuDriverGetVersion") != nullptr;
  void* next = driver_is_global || own == nullptr ? next_dlsym(RTLD_NEXT, symbol) : nullptr;
  dlerror();
  return next != nullptr ? next : own;
}

}  // namespace corral
