// The warpgroup-level matrix instruction of sm_90a.
#pragma once

#include "ptx_hopper.cuh"

/// Describes a tile in shared memory whose rows have `kRowBytes`, swizzled as the copy engine does.
template <int kRowBytes>
DEVICE uint64 tile_descriptor(uint32 address) {
  constexpr uint64 kMode = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  return (address & 0x3FFFF) >> 4 | 1 << 16 | uint64(kRowBytes / 2) << 32 | kMode << 62;
}

/// Describes a tile with no swizzle. Its rows are 16 bytes apart, in runs of 8 that are `run_bytes`
/// apart, and the second 16 bytes of their depth lie `depth_bytes` further on.
DEVICE uint64 plain_descriptor(uint32 address, int depth_bytes, int run_bytes = 128) {
  return (address & 0x3FFFF) >> 4 | uint32(depth_bytes) << 12 | uint64(run_bytes) << 28;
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
template <class Sum, int N>
DEVICE void pin(Sum (&sums)[N]) {
  UNROLL for (int i = 0; i < N; ++i) {
    if constexpr (kSame<Sum, float>) {
      asm volatile("" : "+f"(sums[i])::"memory");
    } else {
      asm volatile("" : "+r"(sums[i])::"memory");
    }
  }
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
#define STOKER_FOUR(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])
#define STOKER_SUMS_8(c) STOKER_FOUR(c, 0), STOKER_FOUR(c, 4)
#define STOKER_SUMS_16(c) STOKER_SUMS_8(c), STOKER_FOUR(c, 8), STOKER_FOUR(c, 12)
#define STOKER_SUMS_24(c) STOKER_SUMS_16(c), STOKER_FOUR(c, 16), STOKER_FOUR(c, 20)
#define STOKER_SUMS_32(c) STOKER_SUMS_24(c), STOKER_FOUR(c, 24), STOKER_FOUR(c, 28)
#define STOKER_SUMS_40(c) STOKER_SUMS_32(c), STOKER_FOUR(c, 32), STOKER_FOUR(c, 36)
#define STOKER_SUMS_48(c) STOKER_SUMS_40(c), STOKER_FOUR(c, 40), STOKER_FOUR(c, 44)
#define STOKER_SUMS_56(c) STOKER_SUMS_48(c), STOKER_FOUR(c, 48), STOKER_FOUR(c, 52)
#define STOKER_SUMS_64(c) STOKER_SUMS_56(c), STOKER_FOUR(c, 56), STOKER_FOUR(c, 60)
#define STOKER_SUMS_72(c) STOKER_SUMS_64(c), STOKER_FOUR(c, 64), STOKER_FOUR(c, 68)
#define STOKER_SUMS_80(c) STOKER_SUMS_72(c), STOKER_FOUR(c, 72), STOKER_FOUR(c, 76)
#define STOKER_SUMS_88(c) STOKER_SUMS_80(c), STOKER_FOUR(c, 80), STOKER_FOUR(c, 84)
#define STOKER_SUMS_96(c) STOKER_SUMS_88(c), STOKER_FOUR(c, 88), STOKER_FOUR(c, 92)
#define STOKER_SUMS_104(c) STOKER_SUMS_96(c), STOKER_FOUR(c, 96), STOKER_FOUR(c, 100)
#define STOKER_SUMS_112(c) STOKER_SUMS_104(c), STOKER_FOUR(c, 104), STOKER_FOUR(c, 108)
#define STOKER_SUMS_120(c) STOKER_SUMS_112(c), STOKER_FOUR(c, 112), STOKER_FOUR(c, 116)
#define STOKER_SUMS_128(c) STOKER_SUMS_120(c), STOKER_FOUR(c, 120), STOKER_FOUR(c, 124)

#define STOKER_WGMMA(columns, sums, c, form, a, flags, b, add, ...)                                \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #add ", 0;"                                  \
               "wgmma.mma_async.sync.aligned.m64n" #columns form " {" STOKER_NAMES_##sums "}, " a  \
               ", %" #b ", add" flags "; }"                                                        \
               : STOKER_SUMS_##sums(c) : "l"(right), "r"(int(adds)), __VA_ARGS__)

#define STOKER_WGMMA_FROM_TILE(Type, c, form, flags, columns, sums, add, a0)                       \
  if constexpr (kSame<Operand, Type>)                                                              \
    STOKER_WGMMA(columns, sums, c, form, "%" #a0, flags, sums, add, "l"(left));

#define STOKER_WGMMA_FROM_REGISTERS(Type, c, form, flags, columns, sums, add, a0, a1, a2, a3)      \
  if constexpr (kSame<Operand, Type>)                                                              \
    STOKER_WGMMA(columns, sums, c, form, "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "}", flags, sums, add,\
                 "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "n"(kTransposed));

#define STOKER_WGMMA_TYPES(FROM, float_flags, ...)                                                 \
  FROM(float16, "+f", "k16.f32.f16.f16", float_flags, __VA_ARGS__)                                 \
  FROM(bfloat16, "+f", "k16.f32.bf16.bf16", float_flags, __VA_ARGS__)                              \
  FROM(int8, "+r", "k32.s32.s8.s8", "", __VA_ARGS__)                                               \
  FROM(uint8, "+r", "k32.s32.u8.s8", "", __VA_ARGS__)

#define STOKER_WGMMA_FORMS(columns, sums, add, a0, a1, a2, a3, order)                              \
  template <class Operand, class Sum>                                                              \
  DEVICE void wgmma(Sum (&d)[sums], uint64 left, uint64 right, bool adds) {                        \
    STOKER_WGMMA_TYPES(STOKER_WGMMA_FROM_TILE, ", 1, 1, 0, 0", columns, sums, add, a0)             \
    STOKER_WGMMA_FROM_TILE(tfloat32, "+f", "k8.f32.tf32.tf32", ", 1, 1", columns, sums, add, a0)   \
  }                                                                                                \
  template <class Operand, int kTransposed = 0, class Sum>                                         \
  DEVICE void wgmma(Sum (&d)[sums], const Pack<uint32, 4>& left, uint64 right, bool adds) {        \
    STOKER_WGMMA_TYPES(STOKER_WGMMA_FROM_REGISTERS, ", 1, 1, %" #order, columns, sums, add,        \
                       a0, a1, a2, a3)                                                             \
  }

// wgmma(d, left, right, adds): d (64 rows) = left right, plus d if `adds`, over 32 bytes of depth.
// `left` is a tile's descriptor, or is in registers as for mma.sync. With an 8-bit `Operand`,
// `right` is int8.
STOKER_WGMMA_FORMS(32, 16, 17, 18, 19, 20, 21, 22)
STOKER_WGMMA_FORMS(48, 24, 25, 26, 27, 28, 29, 30)
STOKER_WGMMA_FORMS(64, 32, 33, 34, 35, 36, 37, 38)
STOKER_WGMMA_FORMS(80, 40, 41, 42, 43, 44, 45, 46)
STOKER_WGMMA_FORMS(96, 48, 49, 50, 51, 52, 53, 54)
STOKER_WGMMA_FORMS(112, 56, 57, 58, 59, 60, 61, 62)
STOKER_WGMMA_FORMS(128, 64, 65, 66, 67, 68, 69, 70)
STOKER_WGMMA_FORMS(144, 72, 73, 74, 75, 76, 77, 78)
STOKER_WGMMA_FORMS(160, 80, 81, 82, 83, 84, 85, 86)
STOKER_WGMMA_FORMS(176, 88, 89, 90, 91, 92, 93, 94)
STOKER_WGMMA_FORMS(192, 96, 97, 98, 99, 100, 101, 102)
STOKER_WGMMA_FORMS(208, 104, 105, 106, 107, 108, 109, 110)
STOKER_WGMMA_FORMS(224, 112, 113, 114, 115, 116, 117, 118)
STOKER_WGMMA_FORMS(240, 120, 121, 122, 123, 124, 125, 126)
STOKER_WGMMA_FORMS(256, 128, 129, 130, 131, 132, 133, 134)
// clang-format on
