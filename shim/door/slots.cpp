// The linker's door, and the step from any door into a hook.
#include "shim/door/slots.hpp"

#include <array>

#include "shim/door/entry_points.hpp"
#include "shim/door/loader.hpp"
#include "shim/door/proc_address.hpp"
#include "shim/hooks/copies.hpp"
#include "shim/hooks/hooks.hpp"

namespace corral::door {
namespace {

#define CORRAL_NAME(symbol, ...) std::string_view(symbol),
constexpr std::array symbols{CORRAL_ENTRY_POINTS(CORRAL_NAME)};

#define CORRAL_SLOT(symbol, version, ...) Slot{symbol, version},
constinit std::array<Slot, symbols.size()> table{CORRAL_ENTRY_POINTS(CORRAL_SLOT)};

consteval std::size_t index_of(std::string_view symbol) {
  std::size_t index = 0;
  while (symbols.at(index) != symbol) ++index;
  return index;
}

template <std::size_t Index, class Signature>
struct Entry;

template <std::size_t Index, class... Arguments>
struct Entry<Index, CUresult(Arguments...)> {
  using Hook = CUresult (*)(Call<Arguments...>&, Arguments...);

  template <Hook hook, bool from_runtime = false>
  static CUresult enter(Arguments... arguments) {
    Slot& slot = table[Index];
    void* real = slot.real.load(std::memory_order_acquire);
    if (real == nullptr && (real = resolve(slot)) == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
    return run_hook<hook>(slot, real, from_runtime, arguments...);
  }
};

}  // namespace

#define CORRAL_ENTER(symbol, like, ...) \
  (reinterpret_cast<void*>(&Entry<index_of(symbol), decltype(like)>::enter<&__VA_ARGS__>))
#define CORRAL_ADDRESS(symbol, version, like, hook) CORRAL_ENTER(symbol, like, hook),

extern "C" {
// NOLINTNEXTLINE(modernize-avoid-c-arrays): the assembly below indexes it.
[[gnu::visibility("hidden"), gnu::used]] void* corral_hooks[] = {CORRAL_ENTRY_POINTS(CORRAL_ADDRESS)};
}

// Defining the exports in C++ would fight cuda.h, which renames most of them with macros.
//
// UCX overwrites the start of cuMemFree and its kin with a jump to its own hook, and refuses unless it knows the
// instructions that it displaces. So each export starts with 15 bytes of the simplest kind, and every door hands out
// the export: UCX then sees each of the program's frees, whether or not it reaches the driver.
#define CORRAL_EXPORT(symbol, ...) "corral_export " symbol "\n"
asm(R"(
  .pushsection .text
  .balign 32
  .globl corral_exports
  .hidden corral_exports
corral_exports:
  .set .Lhook, 0
  .macro corral_export symbol
  .globl \symbol
  .type \symbol, @function
\symbol:
  .rept 3
  mov $0, %eax
  .endr
  jmp *corral_hooks + 8 * .Lhook(%rip)
  .size \symbol, . - \symbol
  .balign 32
  .set .Lhook, .Lhook + 1
  .endm
)" CORRAL_ENTRY_POINTS(CORRAL_EXPORT) ".popsection");

extern "C" [[gnu::visibility("hidden")]] std::array<std::array<char, 32>, symbols.size()> corral_exports;

std::span<Slot> slots() { return table; }

void* hook_of(const Slot& slot) { return &corral_exports[&slot - table.data()]; }

void* runtime_hook_of(const Slot& slot) {
  switch (&slot - table.data()) {
    case index_of("cuCtxGetCurrent"):
      return CORRAL_ENTER("cuCtxGetCurrent", cuCtxGetCurrent, hooks::ctx_get_current, true);
    case index_of("cuCtxGetDevice"):
      return CORRAL_ENTER("cuCtxGetDevice", variant::ctx_get_device, hooks::ctx_get_device, true);
    case index_of("cuCtxGetDevice_v2"):
      return CORRAL_ENTER("cuCtxGetDevice_v2", variant::ctx_get_device_v2, hooks::ctx_get_device_v2, true);
    default:
      return nullptr;
  }
}

void* resolve(Slot& slot) {
  void* real = slot.real.load(std::memory_order_acquire);
  if (real == nullptr && (real = next_definition(slot.symbol)) != nullptr)
    slot.real.store(real, std::memory_order_release);
  return real;
}

Slot* slot_for(std::string_view name, void* function) {
  for (Slot& slot : table) {
    if (slot.name == name && driver_export(slot.symbol) == function) return resolve(slot) ? &slot : nullptr;
  }
  // A driver need not hand out the very functions that it exports. It is then asked for each variant that we know.
  void* resolver = resolve(table[index_of("cuGetProcAddress")]);
  for (Slot& slot : table) {
    if (slot.name != name || resolver == nullptr) continue;
    void* known = nullptr;
    reinterpret_cast<decltype(&variant::get_proc_address)>(resolver)(
        std::string(name).c_str(), &known, slot.version,
        slot.per_thread() ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    if (known == function) return resolve(slot) ? &slot : nullptr;
  }
  return nullptr;
}

}  // namespace corral::door
