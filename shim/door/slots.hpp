// The table behind all three doors: for each hooked entry point, our function and the driver's.
#pragma once

#include <span>

#include "shim/hooks/call.hpp"
#include "shim/system/deep_stack.hpp"

namespace corral::door {

struct Slot {
  const char* symbol;
  int version;
  std::atomic<void*> real{nullptr};  ///< What the hook goes on to: the driver's, or a later preload's.

  /// As cuGetProcAddress knows it: without _v2, _ptsz or _ptds.
  std::string_view name = std::string_view(symbol).substr(0, std::string_view(symbol).find('_'));
};

constexpr bool is_per_thread(std::string_view symbol) { return symbol.find("_pt") != std::string_view::npos; }

std::span<Slot> slots();
void* hook_of(const Slot& slot);

/// Null while no driver is loaded, or if it lacks the entry point.
void* resolve(Slot& slot);

/// Whether the calling thread can go straight into a hook.
inline bool is_ordinary(const Thread* thread) {
  return thread != nullptr && thread->hook_depth == 0 && !corral_binding_in_progress && !Busy::now() &&
         DeepStack::is_at_hand();
}

/// For any other: makes `call`, which either comes to the door again or goes past the hook; or else refuses it.
CUresult admit(const Slot& slot, const std::function<CUresult(bool hooked)>& call);

/// Lets that one call in.
inline constinit thread_local bool is_admitted = false;

/// Which slot is `function`, the answer to a question for `name`? Null for a variant that we do not know.
Slot* slot_for(std::string_view name, void* function);

/// The runtime's own cuCtxGetCurrent and cuCtxGetDevice, which CORRAL_STRAY=fix may answer differently; else null.
void* runtime_hook_of(const Slot& slot);

/// For an entry point that has no hook: a stand-in that goes on to `function`, whatever its signature; or `function`
/// itself when there are none left.
void* watched(std::string_view name, void* function);

Hook<const char*, void**, int, cuuint64_t> get_proc_address_v1;
Hook<const char*, void**, int, cuuint64_t, CUdriverProcAddressQueryResult*> get_proc_address;

}  // namespace corral::door
