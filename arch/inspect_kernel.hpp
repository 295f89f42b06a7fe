// The guard's one kernel. As PTX it runs on every GPU, and building corral needs no CUDA compiler.
#pragma once

#include <array>
#include <cstdint>

namespace corral::arch {

inline constexpr unsigned char pattern_byte = 0xFB;

/// With a flag, that is set to 1 if any byte differs from the pattern. Without, the bytes are set to the pattern.
struct InspectedSpan {
  std::uint64_t begin, end, flag;
};

/// Its one argument. The grid's x picks a span, and all the threads with that x share it.
using InspectedSpans = std::array<InspectedSpan, 128>;
static_assert(sizeof(InspectedSpans) == 3072);

inline constexpr const char* inspect_name = "corral_inspect";
inline constexpr const char* inspect_ptx = R"(
.version 6.0
.target sm_60
.address_size 64
.visible .entry corral_inspect(.param .align 8 .b8 spans[3072]) {
  .reg .pred wide, fills, test;
  .reg .b32 first, second, third;
  .reg .b64 at, end, flag, thread, step, found, pattern;

  mov.u64 at, spans;
  mov.u32 first, %ctaid.x;
  mad.wide.u32 step, first, 24, at;
  ld.param.u64 at, [step];
  ld.param.u64 end, [step+8];
  ld.param.u64 flag, [step+16];
  setp.eq.u64 fills, flag, 0;

  // Eight bytes at a time where both ends allow that, else one.
  or.b64 found, at, end;
  and.b64 found, found, 7;
  setp.eq.u64 wide, found, 0;
  selp.b64 pattern, 0xFBFBFBFBFBFBFBFB, 0xFB, wide;
  selp.b32 third, 8, 1, wide;
  mov.u32 first, %ntid.x;
  mov.u32 second, %nctaid.y;
  mul.lo.u32 second, first, second;
  mul.wide.u32 step, second, third;
  mov.u32 second, %ctaid.y;
  mul.lo.u32 first, first, second;
  mov.u32 second, %tid.x;
  add.u32 first, first, second;
  mul.wide.u32 thread, first, third;
  add.u64 at, at, thread;

next:
  setp.ge.u64 test, at, end;
  @test ret;
  @fills bra fill;
  @wide ld.global.u64 found, [at];
  @!wide ld.global.u8 found, [at];
  add.u64 at, at, step;
  setp.eq.u64 test, found, pattern;
  @test bra next;
  st.global.u32 [flag], 1;
  ret;
fill:
  @wide st.global.u64 [at], pattern;
  @!wide st.global.u8 [at], pattern;
  add.u64 at, at, step;
  bra next;
}
)";

}  // namespace corral::arch
