#include "cpu/simd/simd.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/copy.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::simd::HWY_NAMESPACE {
namespace {

/// Three planes into packed triples, as images are. Returns how many it did.
int64_t interleave_three(const Matrix& from, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= from.columns; i += kLanes) {
    hn::StoreInterleaved3(Whole{}.load(from.row(0) + i), Whole{}.load(from.row(1) + i),
                          Whole{}.load(from.row(2) + i), kFloats, to + 3 * i);
  }
  return i;
}

Tile transpose_blocks(const Matrix& source, const Matrix& target) {
  const Matrix from = source;
  const Matrix to = target;
  if (from.rows == 3 && to.row_stride == 3) return {{0, 3}, {0, interleave_three(from, to.row(0))}};
#if HWY_TARGET == HWY_SCALAR
  return {};
#else
  const hn::Full128<float> four;
  const Tile done{{0, from.rows / 4 * 4}, {0, from.columns / 4 * 4}};
  for (int64_t column = 0; column < done.columns.count; column += 4) {
    for (int64_t row = 0; row < done.rows.count; row += 4) {
      const auto line = [&](int i) HWY_ATTR { return hn::LoadU(four, from.row(row + i) + column); };
      const auto low_02 = hn::InterleaveLower(four, line(0), line(2));
      const auto low_13 = hn::InterleaveLower(four, line(1), line(3));
      const auto high_02 = hn::InterleaveUpper(four, line(0), line(2));
      const auto high_13 = hn::InterleaveUpper(four, line(1), line(3));
      hn::StoreU(hn::InterleaveLower(four, low_02, low_13), four, to.row(column) + row);
      hn::StoreU(hn::InterleaveUpper(four, low_02, low_13), four, to.row(column + 1) + row);
      hn::StoreU(hn::InterleaveLower(four, high_02, high_13), four, to.row(column + 2) + row);
      hn::StoreU(hn::InterleaveUpper(four, high_02, high_13), four, to.row(column + 3) + row);
    }
  }
  return done;
#endif
}

/// To nearest even, as BFloat does.
int64_t round_vectors(const float* from, BFloat* to, int64_t count) {
  const hn::RebindToUnsigned<Floats> words;
  const hn::Rebind<uint16_t, Floats> halves;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Vector x = Whole{}.load(from + i);
    const auto bits = hn::BitCast(words, x);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7FFF)));
    const auto result =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(x)), hn::Set(words, 0x7FC0), rounded);
    hn::StoreU(hn::TruncateTo(halves, result), halves, &to[i].bits);
  }
  return i;
}

template <class Byte>
int64_t saturate_vectors_to(const float* from, Byte* to, int64_t count) {
  const hn::RebindToSigned<Floats> words;
  const hn::Rebind<Byte, Floats> bytes;
  const Vector low = hn::Set(kFloats, std::numeric_limits<Byte>::min());
  const Vector high = hn::Set(kFloats, std::numeric_limits<Byte>::max());
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Vector x = Whole{}.load(from + i);
    const Vector limited = hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(x), x), low, high);
    hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(words, limited)), bytes, to + i);
  }
  return i;
}

int64_t saturate_vectors(const float* from, void* to, DataType type, int64_t count) {
  return type == DataType::int8 ? saturate_vectors_to(from, static_cast<int8_t*>(to), count)
                                : saturate_vectors_to(from, static_cast<uint8_t*>(to), count);
}

template <class Integer>
int64_t widen_vectors_of(const void* from, float* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto x = hn::LoadU(hn::Rebind<Integer, Floats>(), static_cast<const Integer*>(from) + i);
    if constexpr (sizeof(Integer) == sizeof(float)) {
      hn::StoreU(hn::ConvertTo(kFloats, x), kFloats, to + i);
    } else {
      const auto words = hn::PromoteTo(hn::RebindToSigned<Floats>(), x);
      hn::StoreU(hn::ConvertTo(kFloats, words), kFloats, to + i);
    }
  }
  return i;
}

int64_t widen_vectors(const void* from, DataType type, float* to, int64_t count) {
  if (type == DataType::int8) return widen_vectors_of<int8_t>(from, to, count);
  if (type == DataType::uint8) return widen_vectors_of<uint8_t>(from, to, count);
  return widen_vectors_of<int32_t>(from, to, count);
}

}  // namespace
}  // namespace stoker::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::cpu::simd {
namespace {

HWY_EXPORT(transpose_blocks);
HWY_EXPORT(round_vectors);
HWY_EXPORT(saturate_vectors);
HWY_EXPORT(widen_vectors);

}  // namespace

Tile transpose_most(const Matrix& from, const Matrix& to) {
  return HWY_DYNAMIC_DISPATCH(transpose_blocks)(from, to);
}

void round_to_bfloat16(const float* from, BFloat* to, int64_t count) {
  const int64_t done = HWY_DYNAMIC_DISPATCH(round_vectors)(from, to, count);
  for (int64_t i = done; i < count; ++i) to[i] = BFloat(from[i]);
}

void saturate_to_bytes(const float* from, void* to, DataType type, int64_t count) {
  const int64_t done = HWY_DYNAMIC_DISPATCH(saturate_vectors)(from, to, type, count);
  convert(from + done, DataType::float32, static_cast<std::byte*>(to) + done, type, count - done);
}

void widen_integers(const void* from, DataType type, float* to, int64_t count) {
  const int64_t done = HWY_DYNAMIC_DISPATCH(widen_vectors)(from, type, to, count);
  convert(static_cast<const std::byte*>(from) + done * size_of(type), type, to + done,
          DataType::float32, count - done);
}

}  // namespace stoker::cpu::simd
#endif
