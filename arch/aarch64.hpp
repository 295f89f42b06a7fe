// 64-bit Arm. The assembler macros are for the doors, which each expand their own.
//
// Pointer authentication and BTI are written as hints, which any assembler takes and older processors pass over. Jumps
// out of the library go through x16 or x17: a function that BTI guards may be entered by no other register.
#pragma once

#include <unwind.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "arch/return_address.hpp"

#if defined(__ARM_FEATURE_BTI_DEFAULT)
#error "build with -mbranch-protection=pac-ret: the exports can have no landing pad, since UCX refuses to displace one"
#endif

namespace corral::arch {

/// One step of a spin. `yield` takes no time on a core that has one thread.
inline void pause() { asm volatile("isb"); }

/// Keeps the call that gave `result` from becoming a jump.
template <class Word>
inline void keep_frame(Word& result) {
  asm volatile("" : "+r"(result));
}

/// Where the calling function's return address lies. Left to itself, the function might keep it in a register.
[[gnu::always_inline]] inline const std::uintptr_t* own_return_address() {
  const auto* record = static_cast<const std::uintptr_t*>(__builtin_frame_address(0));
  asm volatile("" : : "r"(record) : "memory");
  return record + 1;
}

/// Must be shown each frame of one unwinding, in order.
class StackWalk {
 public:
  /// That which leads back into `frame`. If it cannot be found, a place that does not hold the word.
  ///
  /// A function saves it anywhere in its frame, perhaps signed. A signature depends only on the address and the stack
  /// pointer, so the word is the same at each call.
  [[gnu::no_sanitize("address", "thread")]] Return return_address_of(_Unwind_Context* frame) {
    constexpr int frame_pointer = 29;
    int was_interrupted = 0;
    const std::uintptr_t address = _Unwind_GetIPInfo(frame, &was_interrupted);
    const auto* const end = reinterpret_cast<const std::uintptr_t*>(_Unwind_GetCFA(frame));
    const auto* const begin = std::exchange(callee_begin_, end);
    const auto* const record =
        std::exchange(callee_record_, reinterpret_cast<const std::uintptr_t*>(_Unwind_GetGR(frame, frame_pointer)));

    const Return unknown{&nothing, address};
    if (begin == nullptr || was_interrupted != 0 || end <= begin) return unknown;
    if (record >= begin && record + 1 < end && unsigned_form(record[1]) == address) return {record + 1, record[1]};

    // Without a frame record, a second match may be left from an earlier call, and there is no telling which.
    if (end - begin > most_words_searched) return unknown;
    const std::uintptr_t* found = nullptr;
    for (const std::uintptr_t* place = begin; place != end; ++place) {
      if (unsigned_form(*place) != address) continue;
      if (found != nullptr) return unknown;
      found = place;
    }
    return found != nullptr ? Return{found, *found} : unknown;
  }

 private:
  static constexpr std::uintptr_t nothing = 0;
  /// What seems to be a larger frame may be the gap between two stacks.
  static constexpr std::ptrdiff_t most_words_searched = 512;

  static std::uintptr_t unsigned_form(std::uintptr_t word) {
    asm("mov x30, %0; hint 7 /* xpaclri */; mov %0, x30" : "+r"(word) : : "x30");
    return word;
  }

  const std::uintptr_t* callee_begin_ = nullptr;
  const std::uintptr_t* callee_record_ = nullptr;
};

inline constexpr const char* oldest_glibc = "GLIBC_2.17";
inline constexpr std::size_t export_size = 32;
inline constexpr std::size_t stand_in_size = 12;

}  // namespace corral::arch

// A frame of `size` bytes, with a record that holds the signed return address.
asm(R"(
.macro corral_enter size
  hint 25 /* paciasp */
  .cfi_window_save
  stp x29, x30, [sp, -\size]!
  .cfi_def_cfa_offset \size
  .cfi_offset x29, -\size
  .cfi_offset x30, 8 - \size
  mov x29, sp
.endm

.macro corral_leave size
  ldp x29, x30, [sp], \size
  .cfi_restore x29
  .cfi_restore x30
  .cfi_def_cfa_offset 0
  hint 29 /* autiasp */
  .cfi_window_save
.endm
)");

// corral_call_on_stack(argument, function, top). An unwinder passes through it, back to the caller's stack.
asm(R"(
.macro corral_define_call_on_stack
  .pushsection .text
  .balign 4
  .globl corral_call_on_stack
  .hidden corral_call_on_stack
  .type corral_call_on_stack, %function
corral_call_on_stack:
  .cfi_startproc
  corral_enter 16
  .cfi_def_cfa_register x29
  mov sp, x2
  blr x1
  mov sp, x29
  .cfi_def_cfa_register sp
  corral_leave 16
  ret
  .cfi_endproc
  .size corral_call_on_stack, . - corral_call_on_stack
  .popsection
.endm
)");

// dlsym calls corral_route_dlsym(handle, name, caller), which returns a function to jump to, or else null and the
// answer.
asm(R"(
.macro corral_define_dlsym
  .pushsection .text
  .balign 4
  .globl dlsym
  .type dlsym, %function
dlsym:
  .cfi_startproc
  mov x2, x30
  corral_enter 32
  stp x0, x1, [sp, 16]
  bl corral_route_dlsym
  mov x16, x0
  mov x17, x1
  ldp x0, x1, [sp, 16]
  corral_leave 32
  cbz x16, 1f
  br x16
1:
  mov x0, x17
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
.endm
)");

// An export for each symbol, from corral_exports on, which jumps to its entry in corral_hooks. UCX overwrites the start
// of cuMemFree and its kin, and refuses unless it knows the instructions that it displaces: so each starts with 16
// bytes of the simplest kind.
asm(R"(
.macro corral_define_exports symbols:vararg
  .pushsection .text
  .balign 32
  .globl corral_exports
  .hidden corral_exports
corral_exports:
  .set .Lhook, 0
  .irp symbol, \symbols
  .globl \symbol
  .type \symbol, %function
\symbol:
  .rept 4
  mov x16, 0
  .endr
  adrp x16, corral_hooks + 8 * .Lhook
  ldr x16, [x16, :lo12:corral_hooks + 8 * .Lhook]
  br x16
  .size \symbol, . - \symbol
  .balign 32
  .set .Lhook, .Lhook + 1
  .endr
  .popsection
.endm
)");

// A stand-in for each 64 bytes of corral_watches. While corral_binding_in_progress, it first calls
// corral_notice_watched with the name in its watch. It leaves by a jump to the function there, with the argument
// registers and the stack as it found them.
asm(R"(
.macro corral_move_arguments pair
  \pair x0, x1, [sp, 16]
  \pair x2, x3, [sp, 32]
  \pair x4, x5, [sp, 48]
  \pair x6, x7, [sp, 64]
  \pair x8, x16, [sp, 80]
  \pair q0, q1, [sp, 96]
  \pair q2, q3, [sp, 128]
  \pair q4, q5, [sp, 160]
  \pair q6, q7, [sp, 192]
.endm

.macro corral_define_stand_ins
  .pushsection .text
  .balign 16
  .globl corral_stand_ins
  .hidden corral_stand_ins
corral_stand_ins:
  .cfi_startproc
  .set .Lwatch, 0
  .rept 1024
  adrp x16, corral_watches + 64 * .Lwatch
  add x16, x16, :lo12:corral_watches + 64 * .Lwatch
  b .Ldispatch
  .set .Lwatch, .Lwatch + 1
  .endr
.Ldispatch:
  adrp x17, :gottprel:corral_binding_in_progress
  ldr x17, [x17, :gottprel_lo12:corral_binding_in_progress]
  mrs x9, tpidr_el0
  ldrb w9, [x9, x17]
  cbz w9, 1f
  corral_enter 224
  corral_move_arguments stp
  add x0, x16, 8
  bl corral_notice_watched
  corral_move_arguments ldp
  corral_leave 224
1:
  ldr x17, [x16]
  br x17
  .cfi_endproc
  .popsection
.endm
)");
