#include "import/indexing.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

using Formula = Value (*)(Value x, const Axes& axes);

template <Combine kCombine>
Value combined(Value x, const Axes& axes) {
  if (x.element() != DataType::boolean) return reduce(kCombine, x, axes);
  return cast(reduce(kCombine, cast(x, DataType::uint8), axes), DataType::boolean);
}

Value average(Value x, const Axes& axes) { return mean(x, axes); }
Value l1(Value x, const Axes& axes) { return sum(apply(Function::abs, x), axes); }
Value sum_square(Value x, const Axes& axes) { return sum(x * x, axes); }
Value l2(Value x, const Axes& axes) { return apply(Function::sqrt, sum_square(x, axes)); }
Value log_sum(Value x, const Axes& axes) { return apply(Function::log, sum(x, axes)); }

template <Formula kFormula>
Value in_floats(Value x, const Axes& axes) {
  if (is_float(x.element())) return kFormula(x, axes);
  return cast(kFormula(cast(x, DataType::float64), axes), x.element());
}

/// Splits each axis into a kept and a reduced one, of which the data makes one trivial.
Value reduce_measured(Formula formula, Value x, Value axes) {
  Shape pairs, kept;
  Axes reduced;
  for (const Value flag : axis_flags(axes, x.rank())) {
    const Dim& extent = x.dim(static_cast<int>(kept.size()));
    const Value whole = dim_value(x.builder(), extent);
    kept.push_back(extent_of(replace(whole, flag, 1.0)));
    pairs = joined(pairs, {kept.back(), extent_of(where(flag, whole, 1.0))});
    reduced.push_back(static_cast<int>(pairs.size()) - 1);
  }
  return reshape(formula(reshape(x, pairs), reduced), kept);
}

Value reduction(const Node& n, Formula formula) {
  const Value x = n[0];
  Value axes = n.setting("axes", 1);
  if (!axes || count_of(axes) == 0) {
    axes = iota(n.builder(), n.flag("noop_with_empty_axes") ? 0 : x.rank());
  }
  const auto known = constant_integers(axes);
  const Value y =
      known ? formula(x, checked_axes(*known, x.rank())) : reduce_measured(formula, x, axes);
  return n.flag("keepdims", true) ? y : without_axes(y, axes);
}

template <Formula kFormula>
Value reduce_node(const Node& n) {
  return reduction(n, kFormula);
}

template <Combine kCombine>
Value arg_node(const Node& n) {
  const int axis = n.axis(n[0].rank(), 0);
  const Value index = arg_reduce(kCombine, n[0], axis, n.flag("select_last_index"));
  return n.flag("keepdims", true) ? index : squeeze(index, axis);
}

constexpr Operator kOperators[] = {
    {"ArgMax", arg_node<Combine::max>},
    {"ArgMin", arg_node<Combine::min>},
    {"ReduceL1", reduce_node<l1>},
    {"ReduceL2", reduce_node<in_floats<l2>>, kWiden},
    {"ReduceLogSum", reduce_node<in_floats<log_sum>>, kWiden},
    {"ReduceLogSumExp", reduce_node<in_floats<log_sum_exp>>, kWiden},
    {"ReduceMax", reduce_node<combined<Combine::max>>},
    {"ReduceMean", reduce_node<average>, kWiden},
    {"ReduceMin", reduce_node<combined<Combine::min>>},
    {"ReduceProd", reduce_node<combined<Combine::product>>},
    {"ReduceSum", reduce_node<combined<Combine::sum>>},
    {"ReduceSumSquare", reduce_node<sum_square>, kWiden},
};

}  // namespace

constexpr Family kReductions{"Reductions", kOperators};

}  // namespace stoker::import::onnx
