#include "shim/door/watch.hpp"

#include <array>
#include <atomic>

#include "shim/hooks/call.hpp"

// A stand-in is 16 bytes. It leaves by a jump, with the argument registers and the stack as it found them.
asm(R"(
  .pushsection .text
  .balign 16
  .globl corral_stand_ins
  .hidden corral_stand_ins
corral_stand_ins:
  .cfi_startproc
  .set .Lwatch, 0
  .rept 1024
  endbr64
  lea corral_watches + 64 * .Lwatch(%rip), %r11
  jmp .Ldispatch
  .balign 16
  .set .Lwatch, .Lwatch + 1
  .endr
.Ldispatch:
  mov corral_binding_in_progress@gottpoff(%rip), %r10
  cmpb $0, %fs:(%r10)
  jne 1f
  jmp *(%r11)
1:
  sub $88, %rsp
  .cfi_adjust_cfa_offset 88
  .set .Lsaved, 0
  .irp register, %rdi, %rsi, %rdx, %rcx, %r8, %r9, %r11, %xmm0, %xmm1, %xmm2, %xmm3
  movq \register, .Lsaved(%rsp)
  .set .Lsaved, .Lsaved + 8
  .endr
  lea 8(%r11), %rdi
  call corral_notice_watched
  .set .Lsaved, 0
  .irp register, %rdi, %rsi, %rdx, %rcx, %r8, %r9, %r11, %xmm0, %xmm1, %xmm2, %xmm3
  movq .Lsaved(%rsp), \register
  .set .Lsaved, .Lsaved + 8
  .endr
  add $88, %rsp
  .cfi_adjust_cfa_offset -88
  jmp *(%r11)
  .cfi_endproc
  .popsection
)");

namespace corral::door {

struct Watch {
  std::atomic<void*> function;
  std::array<char, 56> name;
};
static_assert(sizeof(Watch) == 64);

using StandIn = std::array<char, 16>;

extern "C" {
[[gnu::visibility("hidden"), gnu::used]] constinit std::array<Watch, 1024> corral_watches{};
[[gnu::visibility("hidden")]] extern std::array<StandIn, 1024> corral_stand_ins;

[[gnu::visibility("hidden"), gnu::used]] void corral_notice_watched(const char* name) {
  guarded([&] {
    if (Thread* thread = Thread::current()) thread->binder.before(name);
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
