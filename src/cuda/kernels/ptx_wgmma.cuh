// The warpgroup-level matrix instruction of sm_90a.
#pragma once

#include "ptx_hopper.cuh"

/// Describes a tile in shared memory whose rows have `kRowBytes`, swizzled as the copy engine does.
template <int kRowBytes>
DEVICE uint64 tile_descriptor(uint32 address) {
  constexpr uint64 kMode = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  return (address & 0x3FFFF) >> 4 | 1 << 16 | uint64(kRowBytes / 2) << 32 | kMode << 62;
}

/// Where the swizzle puts a byte of such a tile.
template <int kRowBytes>
DEVICE int swizzled(int offset) {
  return offset ^ (offset >> 3 & (kRowBytes - 16));
}

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of the sums across a wait.
template <int N>
DEVICE void pin(float (&sums)[N]) {
  UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// The instruction names each of its sums. They are operands 0 and up, and the others follow.
// clang-format off
#define STOKER_NAMES_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define STOKER_NAMES_16 STOKER_NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define STOKER_NAMES_24 STOKER_NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define STOKER_NAMES_32 STOKER_NAMES_24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define STOKER_NAMES_40 STOKER_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define STOKER_NAMES_48 STOKER_NAMES_40 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define STOKER_NAMES_56 STOKER_NAMES_48 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define STOKER_NAMES_64 STOKER_NAMES_56 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define STOKER_NAMES_72 STOKER_NAMES_64 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define STOKER_NAMES_80 STOKER_NAMES_72 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define STOKER_NAMES_88 STOKER_NAMES_80 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define STOKER_NAMES_96 STOKER_NAMES_88 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define STOKER_NAMES_104 STOKER_NAMES_96 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define STOKER_NAMES_112 STOKER_NAMES_104 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define STOKER_NAMES_120 STOKER_NAMES_112 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define STOKER_NAMES_128 STOKER_NAMES_120 ",%120,%121,%122,%123,%124,%125,%126,%127"
#define STOKER_FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define STOKER_SUMS_8 STOKER_FOUR(0), STOKER_FOUR(4)
#define STOKER_SUMS_16 STOKER_SUMS_8, STOKER_FOUR(8), STOKER_FOUR(12)
#define STOKER_SUMS_24 STOKER_SUMS_16, STOKER_FOUR(16), STOKER_FOUR(20)
#define STOKER_SUMS_32 STOKER_SUMS_24, STOKER_FOUR(24), STOKER_FOUR(28)
#define STOKER_SUMS_40 STOKER_SUMS_32, STOKER_FOUR(32), STOKER_FOUR(36)
#define STOKER_SUMS_48 STOKER_SUMS_40, STOKER_FOUR(40), STOKER_FOUR(44)
#define STOKER_SUMS_56 STOKER_SUMS_48, STOKER_FOUR(48), STOKER_FOUR(52)
#define STOKER_SUMS_64 STOKER_SUMS_56, STOKER_FOUR(56), STOKER_FOUR(60)
#define STOKER_SUMS_72 STOKER_SUMS_64, STOKER_FOUR(64), STOKER_FOUR(68)
#define STOKER_SUMS_80 STOKER_SUMS_72, STOKER_FOUR(72), STOKER_FOUR(76)
#define STOKER_SUMS_88 STOKER_SUMS_80, STOKER_FOUR(80), STOKER_FOUR(84)
#define STOKER_SUMS_96 STOKER_SUMS_88, STOKER_FOUR(88), STOKER_FOUR(92)
#define STOKER_SUMS_104 STOKER_SUMS_96, STOKER_FOUR(96), STOKER_FOUR(100)
#define STOKER_SUMS_112 STOKER_SUMS_104, STOKER_FOUR(104), STOKER_FOUR(108)
#define STOKER_SUMS_120 STOKER_SUMS_112, STOKER_FOUR(112), STOKER_FOUR(116)
#define STOKER_SUMS_128 STOKER_SUMS_120, STOKER_FOUR(120), STOKER_FOUR(124)

#define STOKER_WGMMA(columns, sums, form, a, flags, b, add, ...)                                   \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #add ", 0;"                                  \
               "wgmma.mma_async.sync.aligned.m64n" #columns form " {" STOKER_NAMES_##sums "}, " a  \
               ", %" #b ", add, 1, 1" flags "; }"                                                  \
               : STOKER_SUMS_##sums : "l"(right), "r"(int(adds)), __VA_ARGS__)

#define STOKER_WGMMA_FORMS(columns, sums, add, a0, a1, a2, a3)                                     \
  template <class Operand>                                                                         \
  DEVICE void wgmma(float (&d)[sums], uint64 left, uint64 right, bool adds) {                      \
    if constexpr (kSame<Operand, float16>)                                                         \
      STOKER_WGMMA(columns, sums, "k16.f32.f16.f16", "%" #a0, ", 0, 0", sums, add, "l"(left));     \
    if constexpr (kSame<Operand, bfloat16>)                                                        \
      STOKER_WGMMA(columns, sums, "k16.f32.bf16.bf16", "%" #a0, ", 0, 0", sums, add, "l"(left));   \
    if constexpr (kSame<Operand, tfloat32>)                                                        \
      STOKER_WGMMA(columns, sums, "k8.f32.tf32.tf32", "%" #a0, "", sums, add, "l"(left));          \
  }                                                                                                \
  template <class Operand, int kTransposed = 0>                                                    \
  DEVICE void wgmma(float (&d)[sums], const Pack<uint32, 4>& left, uint64 right, bool adds) {      \
    STOKER_WGMMA_FROM_REGISTERS(float16, "f16", columns, sums, add, a0, a1, a2, a3)                \
    STOKER_WGMMA_FROM_REGISTERS(bfloat16, "bf16", columns, sums, add, a0, a1, a2, a3)              \
  }

#define STOKER_WGMMA_FROM_REGISTERS(Type, type, columns, sums, add, a0, a1, a2, a3)                \
  if constexpr (kSame<Operand, Type> && kTransposed)                                               \
    STOKER_WGMMA(columns, sums, "k16.f32." type "." type, "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "}", \
                 ", 1", sums, add, "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]));        \
  if constexpr (kSame<Operand, Type> && !kTransposed)                                              \
    STOKER_WGMMA(columns, sums, "k16.f32." type "." type, "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "}", \
                 ", 0", sums, add, "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]));

// wgmma(d, left, right, adds): d (64 rows) = left right, plus d if `adds`, over 32 bytes of depth.
// `left` is a tile's descriptor, or is in registers as for mma.sync.
STOKER_WGMMA_FORMS(32, 16, 17, 18, 19, 20, 21)
STOKER_WGMMA_FORMS(48, 24, 25, 26, 27, 28, 29)
STOKER_WGMMA_FORMS(64, 32, 33, 34, 35, 36, 37)
STOKER_WGMMA_FORMS(80, 40, 41, 42, 43, 44, 45)
STOKER_WGMMA_FORMS(96, 48, 49, 50, 51, 52, 53)
STOKER_WGMMA_FORMS(112, 56, 57, 58, 59, 60, 61)
STOKER_WGMMA_FORMS(128, 64, 65, 66, 67, 68, 69)
STOKER_WGMMA_FORMS(144, 72, 73, 74, 75, 76, 77)
STOKER_WGMMA_FORMS(160, 80, 81, 82, 83, 84, 85)
STOKER_WGMMA_FORMS(176, 88, 89, 90, 91, 92, 93)
STOKER_WGMMA_FORMS(192, 96, 97, 98, 99, 100, 101)
STOKER_WGMMA_FORMS(208, 104, 105, 106, 107, 108, 109)
STOKER_WGMMA_FORMS(224, 112, 113, 114, 115, 116, 117)
STOKER_WGMMA_FORMS(240, 120, 121, 122, 123, 124, 125)
STOKER_WGMMA_FORMS(256, 128, 129, 130, 131, 132, 133)
// clang-format on
