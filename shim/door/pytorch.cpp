// The PyTorch door. libc10_cuda tells libc10 of each block, for the profiler's sake, and a preload comes between them.
#include <dlfcn.h>

#include "shim/hooks/hooks.hpp"
#include "shim/system/deep_stack.hpp"
#include "shim/system/loader.hpp"

// The same names are in PyTorch 2.1 to 2.11, so they are not declared through its headers.
namespace c10 {
struct Device {
  std::int8_t type;
  std::int8_t index;
};
}  // namespace c10

namespace corral::door {
namespace {

constexpr std::int8_t cuda_type = 1;

/// Calls libc10's own function. Python loads that library privately, so it is looked for through the caller.
template <class... Arguments>
void pass_on(const char* symbol, const void* caller, Arguments... arguments) {
  static constinit std::atomic<void*> known{nullptr};
  void* real = known.load(std::memory_order_acquire);
  if (real == nullptr) {
    real = plain_dlsym(RTLD_NEXT, symbol);
    known = real = real != nullptr ? real : in_local_scope(caller, symbol);
    dlerror();
  }
  if (real != nullptr) reinterpret_cast<void (*)(Arguments...)>(real)(arguments...);
}

void with_process(c10::Device device, auto action) {
  if (Process* process = device.type == cuda_type && !Busy::now() ? Process::existing() : nullptr)
    guarded([&] { DeepStack::run([&] { action(*process); }); });
}

}  // namespace
}  // namespace corral::door

namespace c10 {

[[gnu::visibility("default")]] void reportMemoryUsageToProfiler(void* block, std::int64_t change, std::size_t allocated,
                                                                std::size_t reserved, Device device) {
  using namespace corral;
  door::with_process(
      device, [&](Process& process) { hooks::note_tensor(process, device.index, hooks::key_of(block), change); });
  door::pass_on("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", __builtin_return_address(0), block, change,
                allocated, reserved, device);
}

[[gnu::visibility("default")]] void reportOutOfMemoryToProfiler(std::int64_t size, std::size_t allocated,
                                                                std::size_t reserved, Device device) {
  using namespace corral;
  door::with_process(device, [&](Process& process) { hooks::note_tensor_refused(process, device.index, size); });
  door::pass_on("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", __builtin_return_address(0), size, allocated,
                reserved, device);
}

}  // namespace c10
