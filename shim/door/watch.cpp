// Stand-ins for the entry points that have no hook. They are how a finding names whichever call bound a thread,
// in a program without symbols too, and they cost a test and a jump.
#include "shim/door/slots.hpp"

#include "arch/arch.hpp"
#include "shim/system/deep_stack.hpp"

asm("corral_define_stand_ins");

namespace corral::door {

struct Watch {
  std::atomic<void*> function;
  std::array<char, 56> name;
};
static_assert(sizeof(Watch) == 64);

using StandIn = std::array<char, arch::stand_in_size>;

extern "C" {
[[gnu::visibility("hidden"), gnu::used]] constinit std::array<Watch, 1024> corral_watches{};
[[gnu::visibility("hidden")]] extern std::array<StandIn, 1024> corral_stand_ins;

[[gnu::visibility("hidden"), gnu::used]] void corral_notice_watched(const char* name) {
  guarded([&] {
    if (Thread* thread = Busy::now() ? nullptr : Thread::current) DeepStack::run([&] { thread->binder.before(name); });
  });
}
}

void* watched(std::string_view name, void* function) {
  static constinit std::atomic<std::size_t> used{0};
  // Every library with a static runtime asks for the same functions again.
  for (std::size_t index = 0; index < std::min(used.load(), corral_watches.size()); ++index) {
    if (corral_watches[index].function.load(std::memory_order_acquire) == function) return &corral_stand_ins[index];
  }
  const std::size_t index = used++;
  if (index >= corral_watches.size()) return function;
  Watch& watch = corral_watches[index];
  name.copy(watch.name.data(), watch.name.size() - 1);
  watch.function.store(function, std::memory_order_release);
  return &corral_stand_ins[index];
}

}  // namespace corral::door
