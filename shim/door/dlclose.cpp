// The dlclose door. The next library to be loaded may take the addresses of one that has gone, and stacks are known by
// their addresses.
#include <dlfcn.h>

#include "shim/process/process.hpp"

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  using namespace corral;
  static constinit std::atomic<void*> next{nullptr};
  if (next.load(std::memory_order_relaxed) == nullptr) next = plain_dlsym(RTLD_NEXT, "dlclose");
  const int result = reinterpret_cast<decltype(&dlclose)>(next.load())(handle);
  if (Process::existing() != nullptr) count_unloaded_modules();
  return result;
}
