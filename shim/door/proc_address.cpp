// The cuGetProcAddress door, through which every CUDA runtime gets its entry points.
#include "shim/door/interposer.hpp"
#include "shim/door/slots.hpp"

namespace corral::door {
namespace {

// Only a runtime asks for the empty name, or for the first version of cuDevicePrimaryCtxReset. It then asks for
// its other entry points on the same thread, each once; whoever asks again is a user of cudaGetDriverEntryPoint.
constinit thread_local bool loaded_runtime = false;
constinit thread_local bool owes_get_current = false;
constinit thread_local bool owes_get_device = false;
constinit thread_local bool owes_get_device_v2 = false;

void* hook_for_asker(const Slot& slot) {
  const std::string_view symbol = slot.symbol;
  bool* owed = symbol == "cuCtxGetCurrent"     ? &owes_get_current
               : symbol == "cuCtxGetDevice"    ? &owes_get_device
               : symbol == "cuCtxGetDevice_v2" ? &owes_get_device_v2
                                               : nullptr;
  if (owed == nullptr || !std::exchange(*owed, false)) return hook_of(slot);
  if (owed == &owes_get_current) runtime_recognised = true;
  return runtime_hook_of(slot);
}

/// Another interposer may answer with a wrapper that it does not export. The hook must then go on to that.
Slot* slot_behind(const char* name, void* wrapper, int version, cuuint64_t flags) {
  const Interposer* later = later_interposer();
  const auto resolver = reinterpret_cast<PFN_cuGetProcAddress_v11030>(driver_export("cuGetProcAddress"));
  void* drivers = nullptr;
  if (later == nullptr || module_of(wrapper) != later->module || resolver == nullptr ||
      resolver(name, &drivers, version, flags) != CUDA_SUCCESS)
    return nullptr;
  Slot* slot = slot_for(name, drivers);
  if (slot != nullptr) slot->real = wrapper;
  return slot;
}

CUresult substitute(CUresult result, const char* name, void** function, int version, cuuint64_t flags) {
  if (name == nullptr) return result;
  const std::string_view asked = name;
  if (asked.empty() || (asked == "cuDevicePrimaryCtxReset" && version < 11000)) {
    loaded_runtime = owes_get_current = owes_get_device = owes_get_device_v2 = true;
  }
  if (result != CUDA_SUCCESS || function == nullptr || *function == nullptr) return result;

  const Slot* slot = slot_for(asked, *function);
  if (slot != nullptr || (slot = slot_behind(name, *function, version, flags)) != nullptr) {
    *function = hook_for_asker(*slot);
  } else if (loaded_runtime) {
    *function = watched(asked, *function);
  }
  return result;
}

}  // namespace

CUresult get_proc_address_v1(Call<const char*, void**, int, cuuint64_t>& call, const char* name, void** function,
                             int version, cuuint64_t flags) {
  return substitute(call.real(name, function, version, flags), name, function, version, flags);
}

CUresult get_proc_address(Call<const char*, void**, int, cuuint64_t, CUdriverProcAddressQueryResult*>& call,
                          const char* name, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return substitute(call.real(name, function, version, flags, status), name, function, version, flags);
}

}  // namespace corral::door
