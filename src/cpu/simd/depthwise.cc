#include "cpu/simd/depthwise.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/depthwise.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::simd::HWY_NAMESPACE {
namespace {

/// Neighbouring results share their loads. This many and a line of weights fit 16 registers.
constexpr int kPixels = 7;

/// The results from pixel `first`. Only at an edge may some of them, or their taps, be outside.
template <int kSize, int kStride, bool kAtEdge>
HWY_NOINLINE void convolve_pixels(const DepthwiseLine& given, int64_t first) {
  const DepthwiseLine line = given;  // The stores can't change a copy.
  const int64_t origin = first * kStride - line.before, channels = line.out.columns;
  each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    Vector sums[kPixels];
#pragma GCC unroll 8
    for (Vector& sum : sums)
      sum = line.bias != nullptr ? lanes.load(line.bias + channel) : splat(0);
    for (int64_t y = 0; y < line.lines; ++y) {
      Vector weights[kSize];
#pragma GCC unroll 8
      for (int tap = 0; tap < kSize; ++tap) {
        weights[tap] = lanes.load(line.weights + (y * kSize + tap) * channels + channel);
      }
      int64_t at = y * line.pitch + origin * line.in.row_stride + channel;
#pragma GCC unroll 32
      for (int x = 0; x < (kPixels - 1) * kStride + kSize; ++x, at += line.in.row_stride) {
        if (kAtEdge && (origin + x < 0 || origin + x >= line.in.rows)) continue;
        const Vector value = lanes.load(line.in.row(0) + at);
#pragma GCC unroll 8
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = x - pixel * kStride;
          if (tap >= 0 && tap < kSize) sums[pixel] = hn::MulAdd(value, weights[tap], sums[pixel]);
        }
      }
    }
#pragma GCC unroll 8
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      if (kAtEdge && first + pixel >= line.out.rows) continue;
      lanes.store(at_least(sums[pixel], splat(line.floor)), line.out.row(first + pixel) + channel);
    }
  });
}

template <int kSize, int kStride>
void convolve_with(const DepthwiseLine& line) {
  for (int64_t first = 0; first < line.out.rows; first += kPixels) {
    const int64_t origin = first * kStride - line.before;
    const bool is_inside = origin >= 0 && first + kPixels <= line.out.rows &&
                           origin + (kPixels - 1) * kStride + kSize <= line.in.rows;
    is_inside ? convolve_pixels<kSize, kStride, false>(line, first)
              : convolve_pixels<kSize, kStride, true>(line, first);
  }
}

template <int kStride>
void convolve_at_stride(const DepthwiseLine& line) {
  if (line.size == 3) return convolve_with<3, kStride>(line);
  line.size == 5 ? convolve_with<5, kStride>(line) : convolve_with<7, kStride>(line);
}

void convolve_line(const DepthwiseLine& line) {
  line.stride == 1 ? convolve_at_stride<1>(line) : convolve_at_stride<2>(line);
}

}  // namespace
}  // namespace stoker::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::cpu::simd {
namespace {

HWY_EXPORT(convolve_line);

}  // namespace

void convolve(const DepthwiseLine& line) { HWY_DYNAMIC_DISPATCH(convolve_line)(line); }

}  // namespace stoker::cpu::simd
#endif
