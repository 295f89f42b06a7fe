#include "shim/frameworks/pytorch.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/typed_text.hpp"
#include "shim/frameworks/telling.hpp"
#include "shim/stacks/modules.hpp"
#include "shim/stacks/python.hpp"
#include "shim/system/loader.hpp"

namespace corral::pytorch {
namespace {

constexpr const char* cache_switch = "PYTORCH_NO_CUDA_MEMORY_CACHING";

// The graphs of torch.compile check where in PyTorch's cache each tensor lies, and fail without that cache. No variable
// turns them off once a mode has asked for them. The same kernels then run one by one, each under the guard.
constexpr const char* compile_without_graphs = R"(exec("""
import sys
wrapper = getattr(sys.modules.get("torch"), "_TorchCompileInductorWrapper", None)
def without_graphs(self, *arguments, **options):
    self.config["triton.cudagraphs"] = False
    return with_graphs(self, *arguments, **options)
if wrapper is not None:
    with_graphs, wrapper.__call__ = wrapper.__call__, without_graphs
""", {}))";

/// A list in brackets is cut up too, but none of its pieces has an option's name.
std::vector<std::string> pieces_of(std::string value) {
  std::erase(value, ' ');
  std::vector<std::string> pieces;
  for (const std::string_view piece : split(value, ',')) {
    if (!piece.empty()) pieces.emplace_back(piece);
  }
  return pieces;
}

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

}  // namespace

// Every release reads the older variable, and ignores the newer while that is set. One that reads the newer names it.
Options Options::in_force() {
  constexpr const char *older = "PYTORCH_CUDA_ALLOC_CONF", *newer = "PYTORCH_ALLOC_CONF";
  const bool reads_newer =
      std::getenv(older) == nullptr && std::getenv(newer) != nullptr && module_has_text("libc10_cuda", newer);
  const char* value = std::getenv(reads_newer ? newer : older);
  return {reads_newer ? newer : older, value != nullptr ? value : ""};
}

bool Options::has(std::string_view name, std::string_view setting) const {
  const std::vector<std::string> pieces = pieces_of(value);
  return std::count(pieces.begin(), pieces.end(), fmt::format("{}:{}", name, setting)) > 0;
}

std::string Options::with(std::string_view name, std::string_view setting) const {
  std::vector<std::string> pieces = pieces_of(value);
  std::erase_if(pieces, [&](const std::string& piece) { return piece.substr(0, piece.find(':')) == name; });
  pieces.push_back(fmt::format("{}:{}", name, setting));
  const char* quote = value.find_first_of("[>") != std::string::npos ? "'" : "";
  return fmt::format("{0}={1}{2}{1}", variable, quote, fmt::join(pieces, ","));
}

// Its allocator may have its segments made by another library, as for a MemPool.
Claim recognise(const Allocating& call) {
  if (call.purpose == Purpose::host_memory && call.is_caller) return Claim::own_pool;
  const auto is_allocator = [](const report::Frame& place) { return report::is_module(place.module, "libc10_cuda"); };
  if (std::none_of(call.places.begin(), call.places.end(), is_allocator)) return Claim::none;
  static const bool caches = std::getenv(cache_switch) == nullptr || is_set_to(cache_switch, "0");
  return caches ? Claim::own_pool : Claim::own_block;
}

report::CacheAdvice advise() {
  const Options options = Options::in_force();
  return {adapter.name, "torch.cuda.empty_cache()",
          options.has("expandable_segments", "True") ? "" : options.with("expandable_segments", "True")};
}

void turn_pool_off() { setenv(cache_switch, "1", 0); }

std::string meet_guard(Owner owner, bool is_guarded) {
  if (owner.is_cache)
    return hidden_from_guard(owner, true, fmt::format("Leave {} unset, and corral turns it off.", cache_switch));
  if (!is_guarded) {
    return fmt::format("PyTorch takes its tensors from cudaMallocAsync, so the guard covers none of them. Set {}.",
                       Options::in_force().with("backend", "native"));
  }
  python::run_soon(compile_without_graphs);
  return fmt::format("PyTorch's cache is off for this run ({}=1), so that the guard sees each tensor.", cache_switch);
}

}  // namespace corral::pytorch

// libc10_cuda tells libc10 of each block and each failure, for the profiler's sake, and a preload comes between them.
// The same names are in PyTorch 2.1 to 2.11, so they are not declared through its headers.
namespace c10 {

struct Device {
  static constexpr std::int8_t cuda = 1;

  std::int8_t type;
  std::int8_t index;
};

[[gnu::visibility("default")]] void reportMemoryUsageToProfiler(void* block, std::int64_t change, std::size_t allocated,
                                                                std::size_t reserved, Device device) {
  using namespace corral::pytorch;
  if (device.type == Device::cuda && change > 0)
    corral_pool_allocated(adapter.name.data(), device.index, block, change);
  if (device.type == Device::cuda && change < 0) corral_pool_freed(adapter.name.data(), block);
  pass_on("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", __builtin_return_address(0), block, change,
          allocated, reserved, device);
}

[[gnu::visibility("default")]] void reportOutOfMemoryToProfiler(std::int64_t size, std::size_t allocated,
                                                                std::size_t reserved, Device device) {
  using namespace corral::pytorch;
  if (device.type == Device::cuda) corral_pool_allocated(adapter.name.data(), device.index, nullptr, size);
  pass_on("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", __builtin_return_address(0), size, allocated, reserved,
          device);
}

}  // namespace c10
