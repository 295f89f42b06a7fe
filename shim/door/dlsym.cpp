// The dlsym door.
#include <dlfcn.h>

#include "arch/arch.hpp"
#include "shim/door/entry_points.hpp"
#include "shim/door/interposer.hpp"
#include "shim/door/slots.hpp"
#include "shim/driver/signatures.hpp"
#include "shim/frameworks/lookups.hpp"
#include "shim/system/loader.hpp"

// dlsym learns who is asking from its return address, so whatever is not ours to answer must leave by a jump.
asm("corral_define_dlsym");

namespace corral::door {
namespace {

struct Route {
  Dlsym jump;
  void* answer;
};

/// The index of the slot that has this symbol, or -1.
CORRAL_BARE int hooked_index(const char* name) {
  if (name == nullptr || name[0] != 'c' || name[1] != 'u') return -1;
#define CORRAL_SYMBOL(name, suffix, ...) #name suffix "\0"
  const char* next = CORRAL_ENTRY_POINTS(CORRAL_SYMBOL);
  for (int index = 0; *next != '\0'; ++index, ++next) {
    const char* letter = name;
    for (; *next == *letter; ++next, ++letter) {
      if (*letter == '\0') return index;
    }
    while (*next != '\0') ++next;
  }
  return -1;
}

CORRAL_BARE bool begins_with(const char* name, const char* prefix) {
  while (*prefix != '\0' && *prefix == *name) ++prefix, ++name;
  return *prefix == '\0';
}

// Not on a second stack: an adapter may call Python, which checks how deep its own is.
[[gnu::noinline]] Route route_frameworks(void* handle, const char* name, const Lookup& lookup) {
  void* answer = nullptr;
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) guarded([&] { answer = lookup.meet(handle, name); });
  return {answer == nullptr ? find_next_dlsym() : nullptr, answer};
}

/// The function that a driver's own resolver gives. It tells one driver from another, behind any number of loaders.
void* mark_of(void* resolver) {
  void* function = nullptr;
  if (resolver != nullptr) {
    reinterpret_cast<PFN_cuGetProcAddress_v11030>(resolver)("cuDriverGetVersion", &function, 11030, 0);
  }
  return function;
}

/// On WSL 2, libcuda.so and libcuda.so.1 can be two copies of a loader, with the driver itself behind both.
bool leads_to_driver(void* handle, void* function, const Slot& slot) {
  if (function == driver_export(slot.symbol)) return true;
  if (!report::is_module(path_of_module(function), "libcuda")) return false;
  void* mark = mark_of(plain_dlsym(handle, "cuGetProcAddress"));
  return mark != nullptr && mark == mark_of(driver_export("cuGetProcAddress"));
}

Route route_hooked(void* handle, Slot& slot, const void* caller) {
  const Route as_without_us{find_next_dlsym()};
  const bool searches_scope = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
  void* found = plain_dlsym(searches_scope ? RTLD_DEFAULT : handle, slot.symbol);
  if (found == nullptr) return as_without_us;

  void* local = in_local_scope(caller, slot.symbol);
  // Our export must not be found where, without us, nothing would be. The last look-up sets dlerror.
  if (is_ours(found) && local == nullptr && plain_dlsym(RTLD_NEXT, slot.symbol) == nullptr) return {};
  // A module that defines the name itself wraps the driver's, perhaps on behalf of our hook, and must not be sent back.
  if (local != nullptr && module_of(local) == module_of(caller)) return as_without_us;

  // RTLD_NEXT would take a library past us to the driver, where a free of a block frees its chunk.
  const bool ours_to_answer = handle == RTLD_NEXT      ? local != nullptr && local == driver_export(slot.symbol)
                              : handle == RTLD_DEFAULT ? is_ours(found) && driver_export(slot.symbol) != nullptr
                                                       : leads_to_driver(handle, found, slot);
  if (!ours_to_answer || resolve(slot) == nullptr) return as_without_us;
  const Interposer* later = later_interposer();
  if (later != nullptr && (!later->takes_any_call || later->module == module_of(caller))) {
    if (!later->takes_any_call && is_ours(plain_dlsym(RTLD_DEFAULT, "dlsym")))
      stands_aside();  // It may get no call in which to say so.
    return as_without_us;
  }
  dlerror();
  return {nullptr, hook_of(slot)};
}

[[gnu::noinline]] Route route_safely(void* handle, Slot& slot, const void* caller) {
  Route route{find_next_dlsym()};
  guarded([&] { DeepStack::run([&] { route = route_hooked(handle, slot, caller); }); });
  return route;
}

}  // namespace

extern "C" [[gnu::visibility("hidden"), gnu::used]] CORRAL_BARE Route corral_route_dlsym(void* handle, const char* name,
                                                                                         const void* caller) {
  for (const Lookup& lookup : lookups) {
    if (name != nullptr && begins_with(name, lookup.prefix)) return route_frameworks(handle, name, lookup);
  }
  const int index = hooked_index(name);
  return index < 0 ? Route{find_next_dlsym(), nullptr} : route_safely(handle, slots()[index], caller);
}

}  // namespace corral::door

// ASan refuses to start unless it is the first library, which under any preload it is not. A program's own
// definition of this, and ASAN_OPTIONS, both take precedence.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] CORRAL_BARE const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
