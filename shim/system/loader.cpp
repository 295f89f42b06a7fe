#include "shim/system/loader.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

#include "arch/arch.hpp"
#include "base/no_cancel.hpp"
#include "host/files.hpp"

namespace corral {
namespace {

Dlsym known_libc_dlsym = nullptr;
Dlsym known_next_dlsym = nullptr;
std::atomic<void*> known_driver{nullptr};

CORRAL_BARE Dlsym find_libc_dlsym() {
  Dlsym in_libc = __atomic_load_n(&known_libc_dlsym, __ATOMIC_RELAXED);
  if (in_libc == nullptr) {
    in_libc = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", arch::oldest_glibc));
    __atomic_store_n(&known_libc_dlsym, in_libc, __ATOMIC_RELAXED);
  }
  return in_libc;
}

void* in_scope_of(const char* library, const char* name) {
  void* module = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (module == nullptr) return nullptr;
  void* found = plain_dlsym(module, name);
  dlclose(module);
  return found != nullptr && !is_ours(found) ? found : nullptr;
}

}  // namespace

CORRAL_BARE Dlsym find_next_dlsym() {
  Dlsym next = __atomic_load_n(&known_next_dlsym, __ATOMIC_RELAXED);
  if (next == nullptr) {
    next = reinterpret_cast<Dlsym>(find_libc_dlsym()(RTLD_NEXT, "dlsym"));
    __atomic_store_n(&known_next_dlsym, next, __ATOMIC_RELAXED);
  }
  return next;
}

void* plain_dlsym(void* handle, const char* name) {
  void* found = find_libc_dlsym()(handle, name);
  arch::keep_frame(found);  // For RTLD_NEXT the caller must be this library.
  return found;
}

void* module_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

std::string_view path_of_module(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

bool is_ours(const void* address) { return module_of(address) == module_of(&known_driver); }

void* in_local_scope(const void* caller, const char* name) {
  Dl_info info{};
  return dladdr(caller, &info) != 0 ? in_scope_of(info.dli_fname, name) : nullptr;
}

[[gnu::noinline]] void* Original::search(const void* caller) const {
  void* found = plain_dlsym(RTLD_NEXT, symbol_);
  if (found == nullptr) found = in_local_scope(caller, symbol_);
  if (found == nullptr) found = in_scope_of(library_, symbol_);
  dlerror();
  return found;
}

bool is_preloaded(const void* address) {
  const NoCancel no_cancel;
  const std::string_view path = path_of_module(address), file = path.substr(path.rfind('/') + 1);
  const char* variable = std::getenv("LD_PRELOAD");
  const std::string lists =
      host::read_file("/etc/ld.so.preload").value_or("").append(variable != nullptr ? variable : "");
  return !file.empty() && lists.find(file) != std::string::npos;
}

void* driver_handle() {
  void* driver = known_driver.load(std::memory_order_acquire);
  if (driver != nullptr) return driver;
  // The handle is never closed, so the functions stay where we found them.
  driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  driver != nullptr ? known_driver.store(driver, std::memory_order_release) : void(dlerror());
  return driver;
}

bool driver_is_global() {
  const void* global = plain_dlsym(RTLD_NEXT, "cuGetErrorName");
  dlerror();
  return global != nullptr;
}

void* driver_export(const char* symbol) {
  void* driver = driver_handle();
  void* found = driver != nullptr ? plain_dlsym(driver, symbol) : nullptr;
  if (found == nullptr) dlerror();
  return found;
}

void* offered_by_next_dlsym(const char* symbol) {
  void* own = driver_export(symbol);
  if (own == nullptr || find_next_dlsym() == find_libc_dlsym()) return nullptr;
  void* offered = find_next_dlsym()(driver_handle(), symbol);
  return offered != own ? offered : nullptr;
}

// A later dlsym that looks for its own wrapper by name finds our export, and has then meant the next one.
void* next_definition(const char* symbol) {
  void* offered = offered_by_next_dlsym(symbol);
  if (offered != nullptr && !is_ours(offered)) return offered;
  void* own = driver_export(symbol);
  void* next = plain_dlsym(RTLD_NEXT, symbol);
  dlerror();
  if (next == nullptr || next == own) return own;
  return own == nullptr || driver_is_global() || is_preloaded(next) ? next : own;
}

}  // namespace corral
