// The dynamic loader as it would be without us.
#pragma once

#include <atomic>
#include <string_view>

namespace corral {

// Look-ups come before any constructor, and from inside allocators and sanitizers as they start. Their path must not
// be instrumented, take a lock, allocate, or call libc.
#define CORRAL_BARE __attribute__((no_sanitize("address", "thread", "undefined")))

using Dlsym = void* (*)(void*, const char*);

/// The one that the program would have called: libc's, or a later preload's.
CORRAL_BARE Dlsym find_next_dlsym();

/// libc's own, for corral's look-ups. Another preload's would take RTLD_NEXT to start after itself.
void* plain_dlsym(void* handle, const char* name);

/// Where the module that holds `address` begins, or null.
void* module_of(const void* address);
std::string_view path_of_module(const void* address);
bool is_ours(const void* address);

/// `name` as the caller's module and its dependencies define it, if they do: RTLD_DEFAULT and RTLD_NEXT search those
/// too.
void* in_local_scope(const void* caller, const char* name);

/// A library's own definition of a function that corral stands in front of. Python loads libraries privately, so it
/// may be found only through the caller, or by the library's name.
class Original {
 public:
  constexpr Original(const char* library, const char* symbol) : library_(library), symbol_(symbol) {}

  void* find(const void* caller) {
    void* function = function_.load(std::memory_order_acquire);
    return function != nullptr ? function : function_ = search(caller);
  }

 private:
  void* search(const void* caller) const;

  const char* library_;
  const char* symbol_;
  std::atomic<void*> function_{nullptr};
};

/// Whether LD_PRELOAD or /etc/ld.so.preload names the module that holds `address`.
bool is_preloaded(const void* address);

/// Null while the driver is not loaded.
void* driver_handle();

/// A wrapper can reach the driver through RTLD_NEXT only if this holds.
bool driver_is_global();

/// What a later preload's dlsym gives in place of the driver's export, if anything.
void* offered_by_next_dlsym(const char* symbol);

/// The driver's own export, or null. Never loads the driver.
void* driver_export(const char* symbol);

/// What a call to `symbol` would have reached: a later preload's wrapper, else the driver's export.
void* next_definition(const char* symbol);

}  // namespace corral
