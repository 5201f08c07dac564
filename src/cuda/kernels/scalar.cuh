// Conversions, loads and stores: what generated functors are made of.
#pragma once

#include "core.cuh"

template <class T>
DEVICE constexpr T highest() {
  return T(-1) < T(0) ? T(~0ULL >> (65 - 8 * sizeof(T))) : T(~0ULL);
}

/// The Cast primitive.
template <class To, class From>
DEVICE To to(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kSame<From, float16>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return to<To>(wide);
  } else if constexpr (kSame<From, bfloat16>) {
    return to<To>(__uint_as_float(uint32(x.bits) << 16));
  } else if constexpr (kSame<To, float16>) {
    float16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(x)));
    return narrow;
  } else if constexpr (kSame<To, bfloat16>) {
    const uint32 word = __float_as_uint(float(x));
    return {uint16(x != x ? 0x7FC0 : (word + 0x7FFF + (word >> 16 & 1)) >> 16)};
  } else if constexpr (kSame<To, bool>) {
    return x != From(0);
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    constexpr To most = highest<To>(), least = To(~most);
    return x != x ? To(0) : x >= From(most) ? most : x <= From(least) ? least : To(x);
  } else {
    return To(x);
  }
}

/// Two floats as 16-bit ones in a word.
template <class Half>
DEVICE uint32 pair_of(float low, float high) {
  uint32 word;
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<Half, float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
#else
  word = to<Half>(low).bits | uint32(to<Half>(high).bits) << 16;
#endif
  return word;
}

template <class Half>
DEVICE Pack<float, 2> floats_of(uint32 word) {
  if constexpr (kSame<Half, bfloat16>)
    return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000)};
  Pack<float, 2> pair;
  asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
      : "=f"(pair[0]), "=f"(pair[1])
      : "r"(word));
  return pair;
}

/// round(value) + whole, by two additions, which are far quicker than a rounding instruction.
/// Values too large for that to be exact still stay far from any byte.
template <int N>
DEVICE Pack<float, N> rounded_plus(Pack<float, N> values, float whole) {
  constexpr float kShift = 0x1.8p23f;
  UNROLL for (int i = 0; i < N; ++i) values[i] = __fadd_rn(values[i], kShift) - (kShift - whole);
  return values;
}

/// Rounds to the nearest bytes, and saturates.
template <class Byte, int N>
DEVICE Pack<Byte, N> quantized(const Pack<float, N>& values) {
#if __CUDA_ARCH__ >= 750
  if constexpr (N % 4 == 0) {
    Pack<uint32, N / 4> words = {};
    UNROLL for (int i = N - 2; i >= 0; i -= 2) {
      const int low = __float2int_rn(values[i]), high = __float2int_rn(values[i + 1]);
      if constexpr (kSame<Byte, int8>) {
        asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(words[i / 4]) : "r"(high), "r"(low));
      } else {
        asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(words[i / 4]) : "r"(high), "r"(low));
      }
    }
    return bit_cast<Pack<Byte, N>>(words);
  }
#endif
  Pack<Byte, N> bytes;
  UNROLL for (int i = 0; i < N; ++i) bytes[i] = to<Byte>(rintf(values[i]));
  return bytes;
}

/// N elements as they lie in memory. Those of 16 bits stay two to a register, and bytes four.
template <class T, int N,
          int kPerWord = kIsHalf<T> && N % 2 == 0   ? 2
                         : kIsByte<T> && N % 4 == 0 ? 4
                                                    : 1>
struct Raw {
  Pack<T, N> bits;

  template <class From>
  static DEVICE Raw from(const Pack<From, N>& values) {
    Raw raw;
    UNROLL for (int i = 0; i < N; ++i) raw.bits[i] = to<T>(values[i]);
    return raw;
  }
  template <class To>
  DEVICE Pack<To, N> as() const {
    Pack<To, N> values;
    UNROLL for (int i = 0; i < N; ++i) values[i] = to<To>(bits[i]);
    return values;
  }
};

template <class T, int N>
struct Raw<T, N, 2> {
  Pack<uint32, N / 2> bits;

  static DEVICE Raw from(const Pack<float, N>& values) {
    Raw raw;
    UNROLL for (int i = 0; i < N / 2; ++i) raw.bits[i] =
        pair_of<T>(values[2 * i], values[2 * i + 1]);
    return raw;
  }
  template <class To>
  DEVICE Pack<To, N> as() const {
    Pack<To, N> values;
    UNROLL for (int i = 0; i < N; ++i) values[i] = floats_of<T>(bits[i / 2])[i % 2];
    return values;
  }
};

template <class T, int N>
struct Raw<T, N, 4> {
  Pack<uint32, N / 4> bits;

  template <class From>
  static DEVICE Raw from(const Pack<From, N>& values) {
    if constexpr (kSame<From, T>) return bit_cast<Raw>(values);
    return bit_cast<Raw>(Raw<T, N, 1>::from(values));
  }
  template <class To>
  DEVICE Pack<To, N> as() const {
    Pack<To, N> values;
    UNROLL for (int i = 0; i < N; ++i) {
      if constexpr (kSame<To, float>) {
        // The conversion unit is slow. A byte in the low bits of 2^23 counts in ones.
        constexpr uint32 kBias = kSame<T, int8> ? 0x80808080 : 0;
        values[i] = __uint_as_float(__byte_perm(bits[i / 4] ^ kBias, 0x4B000000, 0x7440 + i % 4)) -
                    float(0x800000 + kBias % 256);
      } else {
        values[i] = to<To>(T(bits[i / 4] >> i % 4 * 8));
      }
    }
    return values;
  }
};

template <int kBytes>
struct WordOf;
template <>
struct WordOf<1> {
  using Type = uint8;
};
template <>
struct WordOf<2> {
  using Type = uint16;
};
template <>
struct WordOf<4> {
  using Type = uint32;
};
template <>
struct WordOf<8> {
  using Type = uint2;
};
template <>
struct WordOf<16> {
  using Type = uint4;
};

/// Reads an aligned value in as few instructions as may be. Weights may be read ahead of any wait.
template <class T, bool kIsWeight = false>
DEVICE T read(const void* address) {
  using Word = typename WordOf<alignof(T)>::Type;
  Pack<Word, sizeof(T) / sizeof(Word)> words;
  UNROLL for (int i = 0; i < sizeof(T) / sizeof(Word); ++i) {
    const Word* word = static_cast<const Word*>(address) + i;
    if constexpr (kIsWeight)
      words[i] = __ldg(word);
    else
      words[i] = *word;
  }
  return bit_cast<T>(words);
}

template <class T>
DEVICE void write(void* address, const T& value) {
  using Word = typename WordOf<alignof(T)>::Type;
  const auto words = bit_cast<Pack<Word, sizeof(T) / sizeof(Word)>>(value);
  UNROLL for (int i = 0; i < sizeof(T) / sizeof(Word); ++i) static_cast<Word*>(address)[i] =
      words[i];
}

/// Stands for a condition that is known to hold.
struct Always {
  DEVICE constexpr operator bool() const { return true; }
};

/// Writes to global memory. It makes no branch, across which the compiler would not interleave the
/// work on neighbouring values.
template <class Condition, class T>
DEVICE void write_if(Condition condition, void* address, const T& value) {
  if constexpr (kSame<Condition, Always> || alignof(T) < 4) {
    if (condition) write(address, value);
  } else {
#define STOKER_STORE(form, ...)                                          \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global" form \
               "; }" ::"r"(int(condition)),                              \
               "l"(__cvta_generic_to_global(address) + 4 * i), __VA_ARGS__)
    const auto w = bit_cast<Pack<uint32, sizeof(T) / 4>>(value);
    UNROLL for (int i = 0; i < sizeof(T) / 4; i += alignof(T) / 4) {
      if constexpr (alignof(T) == 4) STOKER_STORE(".b32 [%1], %2", "r"(w[i]));
      if constexpr (alignof(T) == 8)
        STOKER_STORE(".v2.b32 [%1], {%2, %3}", "r"(w[i]), "r"(w[i + 1]));
      if constexpr (alignof(T) == 16)
        STOKER_STORE(".v4.b32 [%1], {%2, %3, %4, %5}", "r"(w[i]), "r"(w[i + 1]), "r"(w[i + 2]),
                     "r"(w[i + 3]));
    }
  }
}

/// Where a vector's elements lie along a row.
enum class Lanes {
  /// Adjacent in memory too, and aligned.
  vector,
  adjacent,
  /// Two of every eight, as tensor cores deal them out.
  paired,
};

template <Lanes kLanes>
DEVICE constexpr int lane_column(int i) {
  return kLanes == Lanes::paired ? i / 2 * 8 + i % 2 : i;
}

/// What a load reads. Staged weights are in shared memory.
enum class Origin { inputs, weights, staged };

/// Those of N elements that lie in the first `count` columns, which are `stride` apart.
template <int N, Lanes kLanes, Origin kOrigin, class T, class Index>
DEVICE Raw<T, N> load(const T* address, Index stride, Index count) {
  constexpr bool kIsWeight = kOrigin == Origin::weights;
  if (kLanes == Lanes::vector && count >= N) return read<Raw<T, N>, kIsWeight>(address);
  Pack<T, N> values = {};
  UNROLL for (int i = 0; i < N; ++i) {
    const int column = lane_column<kLanes>(i);
    if (column < count) values[i] = read<T, kIsWeight>(address + column * stride);
  }
  return bit_cast<Raw<T, N>>(values);
}

/// Which of a functor's loads to issue. `warm` only brings its inputs to L2.
enum class Loads { all, inputs, weights, warm };

template <Loads kLoads, Lanes kLanes, Origin kOrigin, class T, int N, class Index>
DEVICE void load_into(Raw<T, N>& raw, const T* address, Index stride, Index count) {
  constexpr bool kIsWeight = kOrigin != Origin::inputs;
  if constexpr (kLoads == Loads::all || kLoads == (kIsWeight ? Loads::weights : Loads::inputs))
    raw = load<N, kLanes, kOrigin>(address, stride, count);
  if constexpr (kLoads == Loads::warm && !kIsWeight && kLanes == Lanes::vector)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Each `kRun` values are adjacent and aligned in memory.
template <Lanes kLanes, int kRun, class T, class Index, class From, int N, class Condition>
DEVICE void store(T* address, Index stride, Index count, const Pack<From, N>& values,
                  Condition is_real) {
  const auto raw = Raw<T, N>::from(values);
  if (kLanes == Lanes::vector && count >= N) return write_if(is_real, address, raw);
  const auto runs = bit_cast<Pack<Pack<T, kRun>, N / kRun>>(raw);
  UNROLL for (int i = 0; i < N; i += kRun) {
    const int column = lane_column<kLanes>(i);
    if (is_real && column < count) write(address + column * stride, runs[i / kRun]);
  }
}

template <int N, class T>
DEVICE Pack<T, N> splat(T value) {
  Pack<T, N> values;
  UNROLL for (int i = 0; i < N; ++i) values[i] = value;
  return values;
}

/// What a step can report. runtime/faults.cc puts it into words.
enum class Fault { bad_index, large_result, large_operand, kinds };

template <class P>
DEVICE void report_if(bool condition, const P& p, Fault fault) {
  write_if(condition & (p.status != nullptr), p.status,
           p.step * int(Fault::kinds) + int(fault) + 1);
}

/// Reports a value in the first `count` columns that is finite, but not in FP16.
template <Fault kFault, Lanes kLanes, class P, class Index, int N>
DEVICE void check_range(const P& p, Index count, const Pack<float, N>& values, bool is_real) {
  // Twice a float's bits leaves out its sign. The range starts at 65,520.
  constexpr uint32 kStart = 2 * 0x477FF000U, kEnd = 2 * 0x7F800000U;
  uint32 nearest = ~0U;
  UNROLL for (int i = 0; i < N; ++i) {
    if (lane_column<kLanes>(i) < count)
      nearest = min(nearest, 2 * __float_as_uint(values[i]) - kStart);
  }
  report_if(is_real & (nearest < kEnd - kStart), p, kFault);
}

/// A Gather's index, or 0 with the context's status set if it is out of range.
template <class P, class Index>
DEVICE Index checked_index(const P& p, int64 index, Index extent, bool is_real) {
  if (index < 0) index += extent;
  const bool is_inside = uint64(index) < uint64(extent);
  report_if(is_real & !is_inside, p, Fault::bad_index);
  return is_inside ? Index(index) : 0;
}

/// Stand-ins for the table's functions, within the rounding of a 16-bit result.
namespace fast {

DEVICE float exp2(float a) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}
DEVICE float exp(float a) { return exp2(a * 1.4426950408889634F); }
DEVICE float tanh(float a) {
#if __CUDA_ARCH__ >= 750
  asm("tanh.approx.f32 %0, %0;" : "+f"(a));
  return a;
#else
  return ::tanh(a);
#endif
}
DEVICE float relu(float a) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(a));
  return a;
#else
  return a < 0 ? 0 : a;
#endif
}
DEVICE float rsqrt(float a) { return rsqrtf(a); }
DEVICE float sigmoid(float a) { return __fdividef(1.0F, 1.0F + exp(-a)); }
/// a * sigmoid(2 * b).
DEVICE float gated(float a, float b) { return fmaf(0.5F * a, tanh(b), 0.5F * a); }
DEVICE float silu(float a) { return gated(a, 0.5F * a); }
DEVICE float gelu_tanh(float a) { return gated(a, a * fmaf(0.035677408F, a * a, 0.79788456F)); }
/// The polynomial is fitted to atanh(erf(a / sqrt(2))), and leaves an error under 3e-5.
DEVICE float gelu(float a) {
  const float square = fminf(a * a, 50.0F);
  return gated(a, a * fmaf(fmaf(-3.5151679e-4F, square, 0.037005646F), square, 0.79750788F));
}

}  // namespace fast
