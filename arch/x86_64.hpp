// x86-64. The assembler macros are for the doors, which each expand their own.
#pragma once

#include <unwind.h>

#include <cstddef>
#include <cstdint>

#include "arch/return_address.hpp"

namespace corral::arch {

/// One step of a spin.
inline void pause() { __builtin_ia32_pause(); }

/// Keeps the call that gave `result` from becoming a jump.
template <class Word>
inline void keep_frame(Word& result) {
  asm volatile("" : "+r"(result));
}

/// Where the calling function's return address lies.
[[gnu::always_inline]] inline const std::uintptr_t* own_return_address() {
  return static_cast<const std::uintptr_t*>(__builtin_dwarf_cfa()) - 1;
}

/// Must be shown each frame of one unwinding, in order.
class StackWalk {
 public:
  /// That which leads back into `frame`. If it cannot be found, a place that does not hold the word.
  Return return_address_of(_Unwind_Context* frame) {
    return {reinterpret_cast<const std::uintptr_t*>(_Unwind_GetCFA(frame)) - 1, _Unwind_GetIP(frame)};
  }
};

inline constexpr const char* oldest_glibc = "GLIBC_2.2.5";
inline constexpr std::size_t export_size = 32;
inline constexpr std::size_t stand_in_size = 16;

}  // namespace corral::arch

// corral_call_on_stack(argument, function, top). An unwinder passes through it, back to the caller's stack.
asm(R"(
.macro corral_define_call_on_stack
  .pushsection .text
  .globl corral_call_on_stack
  .hidden corral_call_on_stack
  .type corral_call_on_stack, @function
corral_call_on_stack:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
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
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  mov (%rsp), %rdx
  push %rdi
  .cfi_adjust_cfa_offset 8
  push %rsi
  .cfi_adjust_cfa_offset 8
  push %rdx
  .cfi_adjust_cfa_offset 8
  call corral_route_dlsym
  pop %rcx
  .cfi_adjust_cfa_offset -8
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rdi
  .cfi_adjust_cfa_offset -8
  test %rax, %rax
  jz 1f
  jmp *%rax
1:
  mov %rdx, %rax
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
.endm
)");

// An export for each symbol, from corral_exports on, which jumps to its entry in corral_hooks. UCX overwrites the start
// of cuMemFree and its kin, and refuses unless it knows the instructions that it displaces: so each starts with 15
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
  .type \symbol, @function
\symbol:
  .rept 3
  mov $0, %eax
  .endr
  jmp *corral_hooks + 8 * .Lhook(%rip)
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
.macro corral_define_stand_ins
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
.endm
)");
