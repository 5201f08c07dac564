#include "import/indexing.h"
#include "import/onnx/operators.h"
#include "import/selection.h"

namespace stoker::import::onnx {
namespace {

template <Combine kCombine>
Value cumulative(const Node& n) {
  const auto oriented = [&](Value x) { return n.flag("reverse") ? flip(x, 1) : x; };
  Value x = oriented(around_axis(n[0], n[1]));
  if (n.flag("exclusive")) {
    x = slice(pad_axis(x, 1, 1, 0, kCombine == Combine::sum ? 0.0 : 1.0), 1, 0, x.dim(1));
  }
  return reshape(oriented(prefix_scan(kCombine, x, 1)), n[0].shape());
}

/// Doubles the span of each partial result in turn. No one shift would keep every prefix in range.
Value log_cum_sum_exp(const Node& n) {
  Value x = n[0];
  const int axis = n.axis(x.rank(), 0);
  constexpr int64_t kLongest = 1 << 20;
  const Dim length = x.dim(axis);
  if (!length.is_constant()) require_at_most(x, length, kLongest, "an open axis has a limit here");
  for (int64_t span = 1; span < (length.is_constant() ? length.value() : kLongest); span *= 2) {
    const Value earlier =
        slice(pad_axis(x, axis, ir::min(span, length), 0, -kInfinity), axis, 0, length);
    x = squeeze(log_sum_exp(stack({x, earlier}, 0), {0}), 0);
  }
  return x;
}

Variables top_k(const Node& n) {
  const int axis = n.axis(n[0].rank(), -1);
  const Value indices =
      top_indices(n[0], axis, extent_of(n.required_setting("k", 1)), n.flag("largest", true));
  return {take_along(n[0], indices, axis), indices};
}

Value non_zero(const Node& n) {
  const Value x = n[0].rank() > 0 ? n[0] : flatten(n[0]);
  const Value positions = true_indices(flatten(cast(x, DataType::boolean)));
  return slice(stack(coordinates_of(positions, x.shape()), 0), 0, 0, n[0].rank());
}

Value compress(const Node& n) {
  const Value indices = true_indices(n.ranked(1, 1));
  return n.has("axis") ? gather(n[0], indices, n.axis(n[0].rank()))
                       : gather(flatten(n[0]), indices, 0);
}

Value ascending(Value vector) { return top_indices(vector, 0, vector.dim(0), false); }

Variables unique(const Node& n) {
  const Value x = n.has("axis") ? n[0] : flatten(n[0]);
  const int axis = n.axis(x.rank(), 0);
  const Value rows = merge(move_axis(x, axis, 0), 1, x.rank());
  // Stable sorts by each column, from the last, put the rows in order.
  const Value places = iota(n.builder(), rows.dim(0));
  Value order = places;
  for (const Value column : unstack(flip(rows, 1), 1)) {
    order = gather(order, ascending(gather(column, order, 0)), 0);
  }
  const Value row = gather(rows, order, 0);
  const Value previous = gather(row, maximum(places - 1.0, 0.0), 0);
  const Value is_same =
      equal(row, previous) | (apply(Function::is_nan, row) & apply(Function::is_nan, previous));
  const Value changes = squeeze(sum(as_index(logical_not(is_same)), {1}), 1);
  const Value starts = as_index((changes > 0.0) | equal(places, 0.0));

  const Dim count = extent_of(sum(starts, {0}));
  Value groups =
      scatter(Combine::sum, prefix_scan(Combine::sum, starts, 0) - 1.0, order, rows.dim(0));
  if (!n.flag("sorted", true)) {
    groups = gather(ascending(ascending(scatter(Combine::min, places, groups, count))), groups, 0);
  }
  const Value firsts = scatter(Combine::min, places, groups, count);
  return {gather(x, firsts, axis), firsts, groups,
          scatter(Combine::sum, filled(places, 1, places.shape()), groups, count)};
}

constexpr Operator kOperators[] = {
    {"Compress", compress},
    {"CumProd", cumulative<Combine::product>},
    {"CumSum", cumulative<Combine::sum>},
    {"LogCumSumExp", log_cum_sum_exp, kWiden},
    {"NonZero", non_zero},
    {"TopK", top_k},
    {"Unique", unique},
};

}  // namespace

constexpr Family kOrdering{"Prefix scans, sorting and selection", kOperators};

}  // namespace stoker::import::onnx
