// The linker's door, and the step from any door into a hook.
#include "shim/door/slots.hpp"

#include <array>

#include "arch/arch.hpp"
#include "shim/door/entry_points.hpp"
#include "shim/hooks/copies.hpp"
#include "shim/hooks/hooks.hpp"
#include "shim/hooks/launches.hpp"
#include "shim/hooks/managed.hpp"
#include "shim/hooks/streams.hpp"

namespace corral::door {
namespace {

#define CORRAL_NAME(name, suffix, ...) std::string_view(#name suffix),
constexpr auto symbols = std::to_array({CORRAL_ENTRY_POINTS(CORRAL_NAME)});

#define CORRAL_SLOT(name, suffix, version, ...) Slot{#name suffix, version},
constinit std::array<Slot, symbols.size()> table{CORRAL_ENTRY_POINTS(CORRAL_SLOT)};

consteval std::size_t slot_index(std::string_view symbol) {
  std::size_t index = 0;
  while (symbols.at(index) != symbol) ++index;
  return index;
}

[[gnu::noinline]] void note_failure(Process& process, Thread& thread, const Slot& slot, CUresult result) {
  if (result == CUDA_ERROR_NOT_PERMITTED)
    guarded([&] { process.findings.bad_frees.note_call_in_callback(thread, slot.name); });
  if (result == CUDA_ERROR_NOT_INITIALIZED) {
    guarded([&] {
      if (process.strays.start.note_not_initialised(thread, slot.name)) process.findings.review();
    });
  }
  if (!is_sticky(result)) return;
  guarded([&] {
    process.contexts.find_failures();
    if (process.guard && thread.hook_depth == 1 && !process.contexts.exiting)
      process.guard->explain_faults(thread.culprit(report::runtime_name(slot.name)));
  });
}

template <std::size_t index, class Signature>
struct Entry;

template <std::size_t index, class... Arguments>
struct Entry<index, CUresult (*)(Arguments...)> {
  [[gnu::noinline, gnu::cold]] static CUresult enter_slowly(Arguments... arguments, CUresult (*door)(Arguments...)) {
    const auto call = [&](bool hooked) {
      return (hooked ? door : reinterpret_cast<decltype(door)>(table[index].real.load()))(arguments...);
    };
    return admit(table[index], std::ref(call));
  }

  /// A framework asks for its context and device several times in each operation. Those hooks act only on a thread that
  /// has none, and then ask again.
  template <CUresult (*hook)(Call<Arguments...>&, Arguments...), bool from_runtime = false>
  static CUresult enter(Arguments... arguments) {
    constexpr bool asks_context = symbols[index] == "cuCtxGetCurrent";
    if constexpr (asks_context || symbols[index].starts_with("cuCtxGetDevice")) {
      const auto real = reinterpret_cast<CUresult (*)(Arguments...)>(table[index].real.load(std::memory_order_acquire));
      if (Thread* thread = Thread::current; real != nullptr && is_ordinary(thread)) {
        thread->hook_depth = 1;
        const CUresult outcome = real(arguments...);
        thread->hook_depth = 0;
        if (outcome == CUDA_SUCCESS && (!asks_context || *std::get<0>(std::tuple(arguments...)))) return outcome;
      }
      return [&]() __attribute__((noinline)) { return run<hook, from_runtime>(arguments...); }
      ();
    } else {
      return run<hook, from_runtime>(arguments...);
    }
  }

  template <CUresult (*hook)(Call<Arguments...>&, Arguments...), bool from_runtime>
  [[gnu::always_inline]] static CUresult run(Arguments... arguments) {
    static constexpr Variant variant{symbols[index], is_per_thread(symbols[index]),
                                     symbols[index].find("_v") == std::string_view::npos, from_runtime};
    Slot& slot = table[index];
    void* real = slot.real.load(std::memory_order_acquire);
    if (real == nullptr && (real = resolve(slot)) == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
    Thread* thread = Thread::current;
    if (__builtin_expect(!is_ordinary(thread), 0) && !std::exchange(is_admitted, false))
      return enter_slowly(arguments..., enter<hook, from_runtime>);
    Process& process = *Process::existing();
    Call<Arguments...> call{{process, *thread, variant}, reinterpret_cast<CUresult (*)(Arguments...)>(real)};
    ++thread->hook_depth;
    guarded([&]() __attribute__((always_inline)) {
      if constexpr (variant.per_thread || (hooks::names_stream<Arguments> || ...)) {
        if (process.contexts.has_single_stream() && !hooks::all_keep_order(variant, arguments...))
          process.contexts.leave_single_stream();
      }
      do {
        call.outcome = hook(call, arguments...);
      } while (call.outcome == CUDA_ERROR_OUT_OF_MEMORY && call.make_room());
    });
    if (call.outcome != CUDA_SUCCESS && call.outcome != CUDA_ERROR_NOT_READY) [[unlikely]] {
      note_failure(process, *thread, slot, call.outcome);
    }
    --thread->hook_depth;
    return call.outcome;
  }
};

}  // namespace

#define CORRAL_ENTER(name, suffix, version, ...) \
  (reinterpret_cast<void*>(&Entry<slot_index(#name suffix), PFN_##name##_v##version>::enter<&__VA_ARGS__>))
#define CORRAL_ADDRESS(...) CORRAL_ENTER(__VA_ARGS__),

extern "C" {
// NOLINTNEXTLINE(modernize-avoid-c-arrays): the exports index it.
[[gnu::visibility("hidden"), gnu::used]] void* corral_hooks[] = {CORRAL_ENTRY_POINTS(CORRAL_ADDRESS)};
[[gnu::visibility("hidden")]] extern std::array<std::array<char, arch::export_size>, symbols.size()> corral_exports;
}

// Every door hands out the export. Whoever patches that, as UCX does, then sees each of the program's frees, whether or
// not it reaches the driver.
#define CORRAL_EXPORT(name, suffix, ...) " " #name suffix
asm("corral_define_exports" CORRAL_ENTRY_POINTS(CORRAL_EXPORT));

std::span<Slot> slots() { return table; }

void* hook_of(const Slot& slot) { return &corral_exports[&slot - table.data()]; }

void* runtime_hook_of(const Slot& slot) {
  switch (&slot - table.data()) {
    case slot_index("cuCtxGetCurrent"):
      return CORRAL_ENTER(cuCtxGetCurrent, "", 4000, hooks::ctx_get_current, true);
    case slot_index("cuCtxGetDevice"):
      return CORRAL_ENTER(cuCtxGetDevice, "", 2000, hooks::ctx_get_device, true);
    case slot_index("cuCtxGetDevice_v2"):
      return CORRAL_ENTER(cuCtxGetDevice, "_v2", 13000, hooks::ctx_get_device_v2, true);
    default:
      return nullptr;
  }
}

void* resolve(Slot& slot) {
  void* real = slot.real.load(std::memory_order_acquire);
  if (real != nullptr) return real;
  DeepStack::run([&] { guarded([&] { real = next_definition(slot.symbol); }); });
  void* earlier = nullptr;
  return slot.real.compare_exchange_strong(earlier, real) ? real : earlier;
}

Slot* slot_for(std::string_view name, void* function) {
  for (Slot& slot : table) {
    // Another interposer answers with its wrapper; or with our export, where it names the wrapper as we name that.
    if (slot.name == name &&
        (function == driver_export(slot.symbol) || function == resolve(slot) || function == hook_of(slot)))
      return resolve(slot) ? &slot : nullptr;
  }
  // A driver need not hand out the very functions that it exports. It is then asked for each variant that we know.
  void* resolver = driver_export("cuGetProcAddress");
  for (Slot& slot : table) {
    if (slot.name != name || resolver == nullptr) continue;
    void* known = nullptr;
    const bool per_thread = is_per_thread(slot.symbol);
    reinterpret_cast<PFN_cuGetProcAddress_v11030>(resolver)(
        std::string(name).c_str(), &known, std::max(slot.version, per_thread ? 7000 : 0),
        per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    if (known == function) return resolve(slot) ? &slot : nullptr;
  }
  return nullptr;
}

}  // namespace corral::door
