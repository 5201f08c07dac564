// A block's walk through a row's elements from the best down, without sorting the whole row.
#pragma once

#include "sweep.cuh"

/// Bits that order as values of up to 32 bits do, with NaN the largest.
template <class T>
DEVICE uint32 ordered_bits(T x) {
  if constexpr (kSame<T, float>) {
    const uint32 bits = x != x ? 0x7FFFFFFF : __float_as_uint(x + 0.0F);
    return bits ^ (uint32(int(bits) >> 31) | 1U << 31);
  } else {
    return T(-1) < T(0) ? uint32(x) ^ 1U << 31 : uint32(x);
  }
}

/// Greater for greater bits, then for an earlier place, and never 0.
DEVICE uint64 key_of(uint32 bits, int place) { return uint64(bits) << 32 | ~uint32(place); }
DEVICE int place_of(uint64 key) { return int(~uint32(key)); }

template <int kThreads>
class BestFirst {
 public:
  /// Gives the threads the best keys that it hasn't yet, in order, and the last of them zeros. They
  /// are at least `wanted`, which is at most half of the threads, unless the keys run out.
  /// `each_key(visit)` goes through a thread's share of the keys, and may pass 0 for none.
  template <class EachKey>
  DEVICE uint64 next(int wanted, EachKey each_key) {
    __shared__ int count;
    // The `wanted` best of the threads' own bests are a bar that few other keys pass.
    uint64 key = 0;
    each_key([&](uint64 other) { key = other <= ceiling_ && other > key ? other : key; });
    key = sorted(key);
    do {
      if (threadIdx.x == 0) count = 0;
      const uint64 bar = combine::max::of(nth(key, wanted - 1), 1ULL);
      each_key([&](uint64 other) {
        if (other < bar || other > ceiling_) return;
        const int slot = atomicAdd(&count, 1);
        if (slot < kThreads) keys()[slot] = other;
      });
      __syncthreads();
      found_ = count;
      // If too many did, those that found room raise the bar.
      key = sorted(threadIdx.x < found_ ? keys()[threadIdx.x] : 0);
    } while (found_ > kThreads);
    if (found_ > 0) ceiling_ = nth(key, found_ - 1) - 1;
    return key;
  }

  /// How many keys the last call gave.
  DEVICE int found() const { return found_; }

 private:
  static_assert(kThreads >= 64);

  static DEVICE uint64* keys() {
    __shared__ uint64 list[kThreads];
    return list;
  }

  /// Another thread's key. Once it returns, no thread reads `keys()`.
  static DEVICE uint64 nth(uint64 key, int thread) {
    __syncthreads();
    keys()[threadIdx.x] = key;
    __syncthreads();
    key = keys()[thread];
    __syncthreads();
    return key;
  }

  /// A bitonic sort, which leaves the greatest key with the first thread.
  static DEVICE uint64 sorted(uint64 key) {
    UNROLL for (int size = 2; size <= kThreads; size *= 2) {
      UNROLL for (int distance = size / 2; distance > 0; distance /= 2) {
        const uint64 other =
            distance < 32 ? __shfl_xor_sync(~0U, key, distance) : nth(key, threadIdx.x ^ distance);
        const bool keeps_greater = ((threadIdx.x & distance) == 0) == ((threadIdx.x & size) == 0);
        if ((other > key) == keeps_greater) key = other;
      }
    }
    return key;
  }

  uint64 ceiling_ = ~0ULL;
  int found_ = 0;
};
