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

}  // namespace
}  // namespace stoker::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::cpu::simd {
namespace {

HWY_EXPORT(transpose_blocks);
HWY_EXPORT(round_vectors);

}  // namespace

Tile transpose_most(const Matrix& from, const Matrix& to) {
  return HWY_DYNAMIC_DISPATCH(transpose_blocks)(from, to);
}

void round_to_bfloat16(const float* from, BFloat* to, int64_t count) {
  const int64_t done = HWY_DYNAMIC_DISPATCH(round_vectors)(from, to, count);
  for (int64_t i = done; i < count; ++i) to[i] = BFloat(from[i]);
}

}  // namespace stoker::cpu::simd
#endif
