// The dynamic loader as it would be without us.
#pragma once

namespace corral {

// Look-ups come before any constructor, and from inside allocators and sanitizers as they start. Their path must not
// be instrumented, take a lock, allocate, or call libc.
#define CORRAL_BARE __attribute__((no_sanitize("address", "thread", "undefined")))

using Dlsym = void* (*)(void*, const char*);
CORRAL_BARE Dlsym find_next_dlsym();

/// The next dlsym: libc's, or a later preload's.
void* next_dlsym(void* handle, const char* name);

/// Where the module that holds `address` begins, or null.
void* module_of(const void* address);
bool is_ours(const void* address);

/// `name` as the caller's module and its dependencies define it, if they do: RTLD_DEFAULT and RTLD_NEXT search those
/// too.
void* in_local_scope(const void* caller, const char* name);

/// The driver's own export, or null. Never loads the driver.
void* driver_export(const char* symbol);

/// What a call to `symbol` would have reached: a later preload's wrapper, else the driver's export.
void* next_definition(const char* symbol);

}  // namespace corral
