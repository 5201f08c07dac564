// The warp-level matrix instructions, and asynchronous copies, of GPUs from sm_75 on.
#pragma once

#include "scalar.cuh"

/// Floats that tensor cores read with 10 bits of mantissa.
struct tfloat32;

extern __shared__ __align__(1024) char shared_memory[];

DEVICE uint32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// Copies 16 bytes to shared memory, or writes zeros if not `valid`.
DEVICE void copy_async(void* to, const void* from, bool valid = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(valid ? 16 : 0)
               : "memory");
#else
  write(to, valid ? read<uint4>(from) : uint4{});
#endif
}

/// Waits for this thread's copies.
DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// Four 8x8 matrices of 16-bit words. Lane i gives the address of row i % 8 of matrix i / 8.
template <bool kTransposed = false>
DEVICE Pack<uint32, 4> load_matrices(const void* row) {
  Pack<uint32, 4> m;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
  return m;
}

DEVICE float round_to_tfloat32(float x) {
  uint32 word;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(x));
  return __uint_as_float(word);
}

#define STOKER_MMA(c, form)                                                                       \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : c(d[0]), c(d[1]), c(d[2]), c(d[3])                                                        \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

#define STOKER_MMA_QUARTER(type)                                                             \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1])                                           \
      : "r"(a[i]), "r"(i < 2 ? b0 : b1))

/// d (16 x 8) += a b, over 32 bytes of depth. With an 8-bit `Operand`, b is int8.
template <class Operand, class Sum>
DEVICE void mma(Sum* d, const Pack<uint32, 4>& a, uint32 b0, uint32 b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<Operand, float16>) STOKER_MMA("+f", "m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (kSame<Operand, bfloat16>) STOKER_MMA("+f", "m16n8k16.row.col.f32.bf16.bf16.f32");
  if constexpr (kSame<Operand, tfloat32>) STOKER_MMA("+f", "m16n8k8.row.col.f32.tf32.tf32.f32");
  if constexpr (kSame<Operand, int8>) STOKER_MMA("+r", "m16n8k32.row.col.s32.s8.s8.s32");
  if constexpr (kSame<Operand, uint8>) STOKER_MMA("+r", "m16n8k32.row.col.s32.u8.s8.s32");
#else
  UNROLL for (int i = 0; i < 4; ++i) {
    if constexpr (kSame<Operand, int8>) {
      STOKER_MMA_QUARTER("s8");
    } else if constexpr (kSame<Operand, uint8>) {
      STOKER_MMA_QUARTER("u8");
    } else if (i % 2 == 0) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, "
          "%1, %2, %3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(a[i]), "r"(a[i + 1]), "r"(i < 2 ? b0 : b1));
    }
  }
#endif
}

/// The same over 32 elements of depth, of which a lane has any 8, but the same 8 of its upper row,
/// its lower row and its column.
template <class Operand>
DEVICE void mma_vectors(float* d, const Pack<uint32, 4>& upper, const Pack<uint32, 4>& lower,
                        const Pack<uint32, 4>& column) {
  mma<Operand>(d, {upper[0], lower[0], upper[1], lower[1]}, column[0], column[1]);
  mma<Operand>(d, {upper[2], lower[2], upper[3], lower[3]}, column[2], column[3]);
}

/// Adds 32 bytes of depth to a warp's sums. `b` is the first of its rows, which lie `pitch` apart.
template <class Operand, class Sum, int kBlocks, int kSums>
DEVICE void multiply_warp(Sum (&sums)[kBlocks][kSums], const Pack<uint32, 4> (&a)[kBlocks],
                          const char* b, int pitch) {
  const int lane = threadIdx.x % 32;
  UNROLL for (int pair = 0; pair < kSums / 8; ++pair) {
    const auto m =
        load_matrices(b + (pair * 16 + lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 16);
    UNROLL for (int block = 0; block < kBlocks; ++block) {
      mma<Operand>(sums[block] + 8 * pair, a[block], m[0], m[1]);
      mma<Operand>(sums[block] + 8 * pair + 4, a[block], m[2], m[3]);
    }
  }
}
