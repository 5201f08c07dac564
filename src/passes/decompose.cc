// The definitions of the compound primitives in terms of the others.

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

  static Value normalize(const Normalize& op, Value x) {
    Value y = widened(x);
    if (op.center) y = y - mean(y, op.axes);
    return cast(y * map(Function::rsqrt, {mean(y * y, op.axes) + op.epsilon}), x.element());
  }

  Value attention(const Attention& op, Value x) const {
    const Value keys = move_axis(widened(x.operand(1)), -1, -2);
    Value scores = matmul(widened(x.operand(0)), keys) * op.scale;
    if (x.node().inputs.size() > 3) scores = scores + widened(x.operand(3));
    Value weights = (*this)(x.builder().add(Softmax{3}, {scores}));
    if (op.zero_masked_rows) {
      const Value lowest = scalar_like(scores, -std::numeric_limits<double>::infinity());
      const Value masked = map(Function::equal, {reduce(Combine::max, scores, {3}), lowest});
      weights = select(masked, scalar_like(weights, 0), weights);
    }
    return cast(matmul(weights, widened(x.operand(2))), x.element());
  }

  const Accepts& accepts_;
};

}  // namespace

Graph decompose(const Graph& graph, const Accepts& accepts) {
  return rebuild(graph, [&](NodeId /*id*/, Value copy) { return Decomposer(accepts)(copy); });
}

}  // namespace stoker::passes
