#include "support/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace stoker::testing {
namespace {

constexpr double kSingle = 1e-5;
constexpr double kHalf = 4e-3;  // TF32 has FP16's ten bits.
constexpr double kBrain = 3e-2;

/// One element's error may be this many times the tolerance, relative to the sum of its own size
/// and a typical element's.
constexpr double kOutlier = 5;

/// The bound on |actual - expected| / |expected| over a whole tensor.
double tolerance(DataType type, Precision precision) {
  if (type == DataType::float64) return 1e-12;
  if (type == DataType::bfloat16 || precision == Precision::bf16) return kBrain;
  if (type == DataType::float16 || precision != Precision::fp32) return kHalf;
  return kSingle;
}

template <class T>
std::string mismatch(size_t index, const std::vector<T>& got, const std::vector<T>& wanted) {
  return fmt::format("element {} of {} is {}, not {}", index, got.size(), got[index],
                     wanted[index]);
}

std::string float_difference(const std::vector<double>& got, const std::vector<double>& wanted,
                             double bound, double scale) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      norm += wanted[i] * wanted[i];
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return mismatch(i, got, wanted);
    }
  }
  if (error == 0) return {};

  norm = std::max(norm, scale * scale * static_cast<double>(got.size()));
  const double typical = std::sqrt(norm / static_cast<double>(got.size()));
  size_t worst = 0;
  double worst_error = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double one = std::abs(got[i] - wanted[i]) / (std::abs(wanted[i]) + typical);
    if (one > worst_error) {
      worst = i;
      worst_error = one;
    }
  }
  const double relative = std::sqrt(error / norm);
  if (relative <= bound && worst_error <= kOutlier * bound) return {};
  return fmt::format("relative error {:.3g} (at most {:.3g}), worst {:.3g} (at most {:.3g}): {}",
                     relative, bound, worst_error, kOutlier * bound, mismatch(worst, got, wanted));
}

}  // namespace

std::string difference(const ir::Literal& actual, const ir::Literal& expected, Precision precision,
                       double scale) {
  if (is_float(expected.type)) {
    return float_difference(actual.floats(), expected.floats(), tolerance(expected.type, precision),
                            scale);
  }
  if (actual == expected) return {};
  const std::vector<int64_t> got = actual.integers();
  const std::vector<int64_t> wanted = expected.integers();
  const size_t first = std::ranges::mismatch(got, wanted).in1 - got.begin();
  return first < got.size() ? mismatch(first, got, wanted) : "a boolean is neither 0 nor 1";
}

}  // namespace stoker::testing
