// The ways to combine values, and combining across threads in a fixed order.
#pragma once

#include "scalar.cuh"

namespace combine {

struct sum {
  template <class T>
  static DEVICE T identity() {
    return T(0);
  }
  template <class T>
  static DEVICE T of(T a, T b) {
    return a + b;
  }
};

struct product {
  template <class T>
  static DEVICE T identity() {
    return T(1);
  }
  template <class T>
  static DEVICE T of(T a, T b) {
    return a * b;
  }
};

struct min {
  template <class T>
  static DEVICE T identity() {
    return to<T>(infinity());
  }
  template <class T>
  static DEVICE T of(T a, T b) {
    return a < b || a != a ? a : b;
  }
};

struct max {
  template <class T>
  static DEVICE T identity() {
    return kSame<T, bool> ? T(0) : to<T>(-infinity());
  }
  template <class T>
  static DEVICE T of(T a, T b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (kSame<T, float>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    return a > b || a != a ? a : b;
  }
};

}  // namespace combine

/// combine::max on two pairs of 16-bit floats.
template <class Half>
DEVICE uint32 larger_pair(uint32 a, uint32 b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<Half, float16>) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (kSame<Half, bfloat16>) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  const auto x = floats_of<Half>(a), y = floats_of<Half>(b);
  return pair_of<Half>(combine::max::of(x[0], y[0]), combine::max::of(x[1], y[1]));
#endif
}

template <class Combine, class T, int N>
DEVICE void accumulate(Pack<T, N>& total, const Pack<T, N>& values) {
  UNROLL for (int i = 0; i < N; ++i) total[i] = Combine::of(total[i], values[i]);
}

/// Combines the values of `kTeam` threads that lie `kApart` apart, and gives each the result. Both
/// are powers of two, and all threads of a block of `kThreads` must call it.
template <class Combine, int kTeam, int kApart = 1, int kThreads = 32, class T, int N>
DEVICE Pack<T, N> across_threads(Pack<T, N> values) {
  constexpr int kSpan = kTeam * kApart;
  UNROLL for (int distance = kApart; distance < smaller(kSpan, 32); distance *= 2) {
    UNROLL for (int i = 0; i < N; ++i) {
      values[i] = Combine::of(values[i], T(__shfl_xor_sync(~0U, +values[i], distance)));
    }
  }
  if constexpr (kSpan > 32 && kTeam > 1) {
    constexpr int kStep = kApart < 32 ? 32 : kApart;
    __shared__ Pack<T, N> parts[kThreads / kStep][kApart];
    __syncthreads();
    if (threadIdx.x % kStep < kApart) parts[threadIdx.x / kStep][threadIdx.x % kApart] = values;
    __syncthreads();
    const int first = threadIdx.x / kSpan * (kSpan / kStep);
    values = parts[first][threadIdx.x % kApart];
    UNROLL for (int i = 1; i < kSpan / kStep; ++i) {
      accumulate<Combine>(values, parts[first + i][threadIdx.x % kApart]);
    }
  }
  return values;
}

template <class Combine, class T, int N>
DEVICE Pack<T, 1> across_lanes(const Pack<T, N>& values) {
  T total = values[0];
  UNROLL for (int i = 1; i < N; ++i) total = Combine::of(total, values[i]);
  return {total};
}

/// A functor's value at one place.
template <class In, class P>
DEVICE auto evaluate(const P& p, const typename In::At& at) {
  return In::apply(p, at, In::fetch(p, at));
}

template <class Out, class P, class Values>
DEVICE auto finish(const P& p, const typename Out::At& at, const Values& values) {
  return Out::apply(p, at, Out::fetch(p, at), values);
}
