// Scans, scatters and reductions of integers, which combine a row's elements one after another.

#include <cmath>
#include <numeric>

#include "cpu/kernels/by_rows.h"
#include "cpu/simd/simd.h"
#include "ir/axes.h"

namespace stoker::cpu {
namespace {

using ir::Combine;

/// Floats are combined as doubles, so that a long row stays accurate. Integers wrap.
template <class T>
using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;

template <Combine kCombine, class T>
T combined(T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (kCombine == Combine::sum) return static_cast<Wrapping>(a) + static_cast<Wrapping>(b);
  if (kCombine == Combine::product) return static_cast<Wrapping>(a) * static_cast<Wrapping>(b);
  return (kCombine == Combine::min ? a < b : a > b) || std::isnan(a) ? a : b;
}

template <class T>
T identity(Combine combine, DataType type) {
  const double value = simd::identity(combine);
  if (is_float(type)) return static_cast<T>(value);
  if (type == DataType::boolean) return value > 0;
  return ir::Literal::from_floats(type, {}, std::span(&value, 1)).integers()[0];
}

/// Calls `describe<T, kCombine>(type, identity)` for the types and the combination of a stage.
template <class Describe>
RowWork specialize(const program::Stage& stage, Combine combine, Describe describe) {
  const program::Expression& values = stage.operands[0];
  return visit_row_type(values, [&]<class T>(T, DataType type) {
    const T start = identity<T>(combine, values.terms.back().type);
    using enum Combine;
    if (combine == sum) return describe.template operator()<T, sum>(type, start);
    if (combine == product) return describe.template operator()<T, product>(type, start);
    if (combine == min) return describe.template operator()<T, min>(type, start);
    return describe.template operator()<T, max>(type, start);
  });
}

}  // namespace

std::unique_ptr<Kernel> make_prefix_scan(const Binding& binding, const program::Stage& stage) {
  const program::Expression& values = stage.operands[0];
  const int64_t length = binding.extents(values).back();
  const int64_t rows = binding.count(values, 0, values.shape.size() - 1);
  const auto describe = [&]<class T, Combine kCombine>(DataType type, T /*start*/) {
    return RowWork{"scan", rows, {{values, type}}, type, 0, [length](const RowWork::Row& row) {
                     const T* in = row.operand<T>(0);
                     T* out = static_cast<T*>(row.result);
                     Total<T> total = out[0] = in[0];
                     for (int64_t i = 1; i < length; ++i) {
                       total = combined<kCombine, Total<T>>(total, in[i]);
                       out[i] = static_cast<T>(total);
                     }
                   }};
  };
  return make_by_rows(binding, stage,
                      specialize(stage, stage.as<ir::PrefixScan>()->combine, describe));
}

std::unique_ptr<Kernel> make_scatter(const Binding& binding, const program::Stage& stage) {
  const std::vector<int64_t> extents = binding.extents(stage.operands[0]);
  const int64_t count = extents[1], length = binding.extents(stage.epilogue)[1];
  const auto describe = [&]<class T, Combine kCombine>(DataType type, T start) {
    const auto scatter = [count, length, start](const RowWork::Row& row) {
      const auto* places = row.operand<int64_t>(1);
      auto* totals = static_cast<Total<T>*>(row.scratch);
      std::fill_n(totals, length, start);
      for (int64_t i = 0; i < count; ++i) {
        if (places[i] < 0 || places[i] >= length) continue;
        totals[places[i]] = combined<kCombine, Total<T>>(totals[places[i]], row.operand<T>(0)[i]);
      }
      std::copy_n(totals, length, static_cast<T*>(row.result));
    };
    return RowWork{"scatter",
                   extents[0],
                   {{stage.operands[0], type}, {stage.operands[1], DataType::int64}},
                   type,
                   length * int64_t{sizeof(Total<T>)},
                   scatter};
  };
  return make_by_rows(binding, stage,
                      specialize(stage, stage.as<ir::Scatter>()->combine, describe));
}

std::unique_ptr<Kernel> make_integer_reduction(const Binding& binding,
                                               const program::Stage& stage) {
  const ir::Reduce& op = *stage.as<ir::Reduce>();
  const size_t rank = stage.epilogue.shape.size(), kept = rank - op.axes.size();
  ir::Axes order = ir::all_axes(static_cast<int>(rank));
  std::ranges::stable_partition(
      order, [&](int axis) { return !std::ranges::binary_search(op.axes, axis); });
  const program::Expression values = transposed(stage.operands[0], order);
  const int64_t rows = binding.count(values, 0, kept), length = binding.count(values, kept, rank);
  const auto describe = [&]<class T, Combine kCombine>(DataType type, T start) {
    const auto reduce = [length, start](const RowWork::Row& row) {
      *static_cast<T*>(row.result) = std::accumulate(row.operand<T>(0), row.operand<T>(0) + length,
                                                     start, combined<kCombine, T>);
    };
    return RowWork{"reduce integers", rows, {{values, type}}, type, 0, reduce};
  };
  return make_by_rows(binding, stage, specialize(stage, op.combine, describe));
}

}  // namespace stoker::cpu
