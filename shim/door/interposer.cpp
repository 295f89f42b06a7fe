#include "shim/door/interposer.hpp"

#include <dlfcn.h>

#include "report/runtime_frames.hpp"
#include "shim/door/slots.hpp"

namespace corral::door {
namespace {

std::string file_of(const void* address) {
  const std::string_view path = path_of_module(address);
  return std::string(path.substr(path.rfind('/') + 1));
}

std::optional<Interposer> find_later() {
  std::optional<Interposer> found;
  for (Slot& slot : slots()) {
    const void* next = resolve(slot);
    if (next == nullptr || next == driver_export(slot.symbol) || report::is_system_library(path_of_module(next)))
      continue;
    const bool is_offered = offered_by_next_dlsym(slot.symbol) != nullptr;
    if (!is_offered && !is_preloaded(next)) continue;
    // A wrapper that only RTLD_NEXT leads to must find the driver in the same way, unless it has opened it itself.
    const bool takes_any_call =
        is_offered || driver_is_global() || module_of(next) == module_of(reinterpret_cast<void*>(find_next_dlsym()));
    if (!found || !takes_any_call) found = {file_of(next), module_of(next), takes_any_call};
    if (!takes_any_call) break;
  }
  return found;
}

/// The dlsym that the program calls, if that is a preload's which leads a runtime past corral.
const void* find_earlier() {
  void* first = plain_dlsym(RTLD_DEFAULT, "dlsym");
  if (is_ours(first) || report::is_system_library(path_of_module(first))) return nullptr;
  const void* answer = reinterpret_cast<Dlsym>(first)(driver_handle(), "cuGetProcAddress");
  dlerror();
  return answer == nullptr || is_ours(answer) ? nullptr : first;
}

// Where the other library comes first, corral may never get a call.
[[gnu::destructor]] void at_unload() {
  if (!is_ours(plain_dlsym(RTLD_DEFAULT, "dlsym"))) guarded(stands_aside);
}

}  // namespace

// No lock, which a fork could leave held: of two threads that come first together, one throws its answer away.
const Interposer* later_interposer() {
  using Answer = const std::optional<Interposer>;
  static constinit std::atomic<Answer*> known{nullptr};
  Answer* answer = known.load(std::memory_order_acquire);
  if (answer == nullptr && driver_handle() != nullptr) {
    const Busy busy;
    auto found = std::make_unique<Answer>(find_later());
    if (known.compare_exchange_strong(answer, found.get())) answer = found.release();
  }
  return answer != nullptr && *answer ? &**answer : nullptr;
}

bool stands_aside() {
  enum class Stand : std::uint8_t { unknown, between, aside };
  static constinit std::atomic<Stand> known{Stand::unknown};
  if (known != Stand::unknown || driver_handle() == nullptr) return known == Stand::aside;
  const Interposer* later = later_interposer();
  const Busy busy;
  const void* earlier = find_earlier();
  const bool aside = earlier != nullptr || (later != nullptr && !later->takes_any_call);
  if (known.exchange(aside ? Stand::aside : Stand::between) == Stand::unknown && aside)
    Process::stand_aside_for(earlier != nullptr ? file_of(earlier) : later->file, earlier != nullptr);
  return aside;
}

}  // namespace corral::door
