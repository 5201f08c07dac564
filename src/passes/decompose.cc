// The definitions of the compound primitives in terms of the others.

#include <algorithm>
#include <limits>

#include "builder/formulas.h"
#include "builder/rebuild.h"
#include "passes/passes.h"

namespace stoker::passes {
namespace {

using namespace ir;

/// Intermediate values of 16-bit floats get 32 bits, as they would inside a kernel.
Value widened(Value x) { return is_half(x.element()) ? cast(x, DataType::float32) : x; }

class Decomposer {
 public:
  explicit Decomposer(const Accepts& accepts) : accepts_(accepts) {}

  Value operator()(Value x) const {
    if (const auto* op = x.as<Pad>()) return pad(*op, x.operand(0), x.operand(1));
    if (const auto* op = x.as<Softmax>()) return accepted(x) ? x : softmax(*op, x.operand(0));
    if (const auto* op = x.as<Normalize>()) return accepted(x) ? x : normalize(*op, x.operand(0));
    if (const auto* op = x.as<Attention>()) return accepted(x) ? x : attention(*op, x);
    return x;
  }

 private:
  bool accepted(Value x) const {
    std::vector<Type> types;
    for (const NodeId id : x.node().inputs) types.push_back(Value(x.builder(), id).node().type);
    return accepts_(x.node().op, types);
  }

  static Value pad(const Pad& op, Value x, Value filling) {
    for (int axis = x.rank(); axis-- > 0;) {
      const auto border = [&](const Dim& width) {
        Shape shape = x.shape();
        shape[axis] = width;
        return broadcast(filling, std::move(shape));
      };
      x = concat(std::vector{border(op.before[axis]), x, border(op.after[axis])}, axis);
    }
    return x;
  }

  static Value softmax(const Softmax& op, Value x) {
    const Value wide = widened(x);
    const Value powers = map(Function::exp, {wide - reduce(Combine::max, wide, {op.axis})});
    return cast(powers / reduce(Combine::sum, powers, {op.axis}), x.element());
  }

  /// A mean whose reads are dense. Where a kept axis comes shortly before the last, as in a group
  /// norm, a second, small sum takes the last. It takes the first too, which gives the first sum
  /// many results to work on at once.
  static Value dense_mean(Value x, Axes axes) {
    constexpr int64_t kShortRun = 16, kLongRun = 32;
    const int last = x.rank() - 1;
    const bool is_interleaved = axes.size() > 1 && axes.back() == last && axes.end()[-2] < last - 1;
    if (!is_interleaved || !Dim(kShortRun - 1).is_at_least(x.dim(last))) return mean(x, axes);
    Axes first(axes.begin(), axes.end() - 1);
    if (first.size() > 1 && x.dim(first.back()).is_at_least(kLongRun)) first.erase(first.begin());
    return mean(mean(x, first), axes);
  }

  /// Takes both moments in one pass. They are taken about the first element, not about zero, so
  /// that their difference doesn't cancel where the mean is large.
  static Value standardize(const Normalize& op, Value x) {
    Value pivot = x;
    for (const int axis : op.axes) pivot = slice(pivot, axis, 0, 1);
    const Value y = x - pivot;

    const int added = op.axes.front();
    Shape pair(x.rank() + 1, 1);
    pair[added] = 2;
    const Value is_second = cast(reshape(iota(x.builder(), 2), pair), DataType::boolean);
    const Value base = unsqueeze(y, added);
    Axes axes = op.axes;
    for (int& axis : axes) ++axis;
    const Value moments = dense_mean(base * select(is_second, base, scalar_like(y, 1)), axes);
    const auto moment = [&](int index) { return squeeze(slice(moments, added, index, 1), added); };

    const Value variance = map(Function::relu, {moment(1) - moment(0) * moment(0)});
    return (y - moment(0)) * map(Function::rsqrt, {variance + op.epsilon});
  }

  static Value normalize(const Normalize& op, Value x) {
    Value y = widened(x);
    const auto is_filled = [&](int axis) { return x.builder().proves_at_most(1, x.dim(axis)); };
    if (op.center && !op.axes.empty() && std::ranges::all_of(op.axes, is_filled)) {
      return cast(standardize(op, y), x.element());
    }
    if (op.center) y = y - mean(y, op.axes);
    return cast(y * map(Function::rsqrt, {mean(y * y, op.axes) + op.epsilon}), x.element());
  }

  Value attention(const Attention& op, Value x) const {
    const auto for_each_head = [&](Value y) {
      if (y.dim(1) == x.dim(1)) return widened(y);
      const Dim group = floor_div(x.dim(1), y.dim(1).value());
      return reshape(
          broadcast(unsqueeze(widened(y), 2), {y.dim(0), y.dim(1), group, y.dim(2), y.dim(3)}),
          {y.dim(0), x.dim(1), y.dim(2), y.dim(3)});
    };
    const Value keys = move_axis(for_each_head(x.operand(1)), -1, -2);
    Value scores = matmul(widened(x.operand(0)), keys) * op.scale;
    if (x.node().inputs.size() > 3) scores = scores + widened(x.operand(3));
    Value weights = (*this)(x.builder().add(Softmax{3}, {scores}));
    if (op.zero_masked_rows) {
      const Value lowest = scalar_like(scores, -std::numeric_limits<double>::infinity());
      const Value masked = map(Function::equal, {reduce(Combine::max, scores, {3}), lowest});
      weights = select(masked, scalar_like(weights, 0), weights);
    }
    return cast(matmul(weights, for_each_head(x.operand(2))), x.element());
  }

  const Accepts& accepts_;
};

}  // namespace

Graph decompose(const Graph& graph, const Accepts& accepts) {
  const Accepts all_but_attention = [&](const Op& op, std::span<const Type> operands) {
    return !std::holds_alternative<Attention>(op) && accepts(op, operands);
  };
  // Kernels for attention hold their operands in the engine's precision.
  return rebuild(graph, [&](NodeId id, Value copy) {
    return Decomposer(is_wide(graph, id) ? all_but_attention : accepts)(copy);
  });
}

}  // namespace stoker::passes
