// What every kernel needs: element types, vectors, division and the hand-over between steps.
#pragma once

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 {
  uint16 bits;
};
struct bfloat16 {
  uint16 bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kIsHalf = kSame<T, float16> || kSame<T, bfloat16>;
template <class T>
constexpr bool kIsByte = kSame<T, int8> || kSame<T, uint8>;
template <class T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;

/// Stands for a functor that a kernel was not given.
struct None {
  struct Fetched {};
};

template <class T, int N>
struct alignas((sizeof(T) * N & -(sizeof(T) * N)) < 16 ? sizeof(T) * N & -(sizeof(T) * N)
                                                       : 16) Pack {
  T lanes[N];
  DEVICE T& operator[](int i) { return lanes[i]; }
  DEVICE const T& operator[](int i) const { return lanes[i]; }
};

template <class To, class From>
DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T>
DEVICE constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}
DEVICE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
DEVICE float infinity() { return __int_as_float(0x7F800000); }

/// Divides numbers below 2^31 by one that the host has prepared.
struct Divisor {
  int value;
  uint32 multiplier, shift;
  DEVICE int divide(int n) const { return (__umulhi(n, multiplier) + n) >> shift; }
};
struct WideDivisor {
  int64 value;
  DEVICE int64 divide(int64 n) const { return n / value; }
};
template <class Index, Index N>
struct FixedDivisor {
  static constexpr Index value = N;
  DEVICE int divide(int n) const { return uint32(n) / uint32(N); }
  DEVICE int64 divide(int64 n) const { return uint64(n) / uint64(N); }
};

/// Divides `n` in place, and returns the remainder.
template <class Index, class By>
DEVICE Index peel(Index& n, const By& by) {
  const Index quotient = by.divide(n);
  const Index remainder = n - quotient * by.value;
  n = quotient;
  return remainder;
}

/// The first thing that a kernel does.
template <class P>
DEVICE void begin_step(const P& p) {
#if __CUDA_ARCH__ >= 900
  const int64 start = int64(blockIdx.x) * p.ahead_slice;
  if (threadIdx.x == 0 && start < p.ahead_bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(p.ahead + start),
                 "r"(smaller<int>(p.ahead_slice, p.ahead_bytes - start)));
  }
#endif
}

/// Waits until earlier steps have finished. Only weights may be touched before it, and every block
/// must reach it, since later steps count on this one to have waited.
template <class P>
DEVICE void wait_for_inputs(const P& p) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  // Only one step runs ahead. More would take the room on which this one's blocks spread evenly.
  asm volatile("griddepcontrol.launch_dependents;");
#endif

  if (p.stamp != nullptr && blockIdx.x == 0 && threadIdx.x == 0) {
    uint64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    *p.stamp = now;
  }
}

/// Neighbouring steps sweep their tensors in opposite directions, so each starts on what is in L2.
template <class P, class Index>
DEVICE Index swept(const P& p, Index position, Index count) {
  return p.backwards ? count - 1 - position : position;
}
