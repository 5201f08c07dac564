#include "builder/formulas.h"

#include <algorithm>

#include "base/error.h"
#include "ir/axes.h"
#include "ir/shape_rules.h"

namespace stoker::ir {
namespace {

int resolve(int axis, int rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis {} in a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

/// Of two dimensions that are required to be equal, the one that says more.
Dim plainer(const Dim& a, const Dim& b) {
  if (a.is_constant() || a == b) return a;
  return b.is_constant() || (b.as_symbol() && !a.as_symbol()) ? b : a;
}

/// Requires that an axis has `extent`, and says so in the value's type.
Value assume(Value x, int axis, const Dim& extent, std::string_view reason) {
  if (x.dim(axis) == extent) return x;
  if (always_differ(x.dim(axis), extent)) {
    fail("{}, but axis {} of {} is not {}", reason, axis, text(x.shape()), extent.text());
  }
  x.builder().require(Condition::Kind::equal, x.dim(axis), extent, reason);
  return slice(x, axis, 0, extent);
}

Shape with_rank(Shape shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

Shape batch_of(Value matrices) { return {matrices.shape().begin(), matrices.shape().end() - 2}; }

Value broadcast_batch(Value matrices, Shape batch) {
  batch.insert(batch.end(), {matrices.dim(-2), matrices.dim(-1)});
  return broadcast(matrices, std::move(batch));
}

}  // namespace

Value constant(Builder& builder, Literal literal) {
  return builder.add(Constant{std::move(literal)});
}

Value scalar(Builder& builder, DataType type, double value) {
  return constant(builder, Literal::from_floats(type, {}, std::span(&value, 1)));
}

Value scalar_like(Value like, double value) {
  return scalar(like.builder(), like.element(), value);
}

Value dim_value(Builder& builder, const Dim& value) { return builder.add(DimValue{value}); }

Value dim_values(Builder& builder, std::span<const Dim> values) {
  if (is_static(values)) {
    return constant(
        builder, Literal::from_integers(DataType::int64, {std::ssize(values)}, evaluate(values)));
  }
  std::vector<Value> parts;
  for (const Dim& value : values) parts.push_back(reshape(dim_value(builder, value), {1}));
  return concat(parts, 0);
}

Value iota(Builder& builder, const Dim& length) { return builder.add(Iota{length}); }

Value map(Function function, std::initializer_list<Value> operands) {
  Shape shape;
  for (const Value operand : operands) shape = common_shape(shape, operand.shape());
  std::vector<Value> matched;
  for (const Value operand : operands) matched.push_back(broadcast(operand, shape));
  return matched.at(0).builder().add(Map{function}, matched);
}

Value select(Value condition, Value if_true, Value if_false) {
  return map(Function::select, {if_true, if_false, condition});
}

Value cast(Value x, DataType type) { return x.builder().add(Cast{type}, {x}); }
Value operator-(Value x) { return map(Function::neg, {x}); }
Value operator+(Value a, Value b) { return map(Function::add, {a, b}); }
Value operator-(Value a, Value b) { return map(Function::sub, {a, b}); }
Value operator*(Value a, Value b) { return map(Function::mul, {a, b}); }
Value operator/(Value a, Value b) { return map(Function::div, {a, b}); }
Value operator+(Value a, double b) { return a + scalar_like(a, b); }
Value operator-(Value a, double b) { return a - scalar_like(a, b); }
Value operator*(Value a, double b) { return a * scalar_like(a, b); }
Value operator/(Value a, double b) { return a / scalar_like(a, b); }

Value reshape(Value x, Shape shape) {
  return x.shape() == shape ? x : x.builder().add(Reshape{std::move(shape)}, {x});
}

Value unsqueeze(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + resolve(axis, x.rank() + 1), 1);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, int axis) {
  axis = resolve(axis, x.rank());
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return reshape(assume(x, axis, 1, "a squeezed axis must have extent 1"), std::move(shape));
}

Value transpose(Value x, Axes order) {
  for (int& axis : order) axis = resolve(axis, x.rank());
  return x.builder().add(Transpose{std::move(order)}, {x});
}

Value move_axis(Value x, int from, int to) {
  from = resolve(from, x.rank());
  Axes order = all_axes(x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + resolve(to, x.rank()), from);
  return transpose(x, std::move(order));
}

Value stretch(Value x, int axis, const Dim& extent, std::string_view reason) {
  Builder& builder = x.builder();
  builder.require(Condition::Kind::equal, (x.dim(axis) - extent) * (x.dim(axis) - 1), 0, reason);
  const Value last = dim_value(builder, x.dim(axis) - 1);
  return gather(x, map(Function::min, {iota(builder, extent), last}), axis);
}

Value broadcast(Value x, Shape shape) {
  if (x.shape() == shape) return x;
  if (x.rank() > std::ssize(shape)) {
    fail("the shape {} cannot be broadcast to {}", text(x.shape()), text(shape));
  }
  x = reshape(x, with_rank(x.shape(), shape.size()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1 || x.dim(axis) == shape[axis]) continue;
    const bool may_be_one = x.builder().is_late(x.dim(axis)) && shape[axis].is_constant();
    x = (may_be_one ? stretch : assume)(x, axis, shape[axis], "the operands' shapes must match");
  }
  return x.builder().add(Broadcast{std::move(shape)}, {x});
}

Shape common_shape(const Shape& a, const Shape& b) {
  Shape shape = with_rank(a, b.size());
  const Shape other = with_rank(b, a.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (other[axis] == 1) continue;
    if (shape[axis] != 1 && always_differ(shape[axis], other[axis])) {
      fail("the shapes {} and {} cannot be broadcast together", text(a), text(b));
    }
    shape[axis] = shape[axis] == 1 ? other[axis] : plainer(shape[axis], other[axis]);
  }
  return shape;
}

Value unbroadcast(Value x) { return x.as<Broadcast>() != nullptr ? x.operand(0) : x; }

Value under_views(Value x) {
  for (int depth = 0; depth < kMostViews && is_view(x.node().op); ++depth) x = x.operand(0);
  return x;
}

Value slice(Value x, int axis, const Dim& start, const Dim& count, int64_t step) {
  axis = resolve(axis, x.rank());
  Slice op{Shape(x.rank(), 0), x.shape(), std::vector<int64_t>(x.rank(), 1)};
  op.starts[axis] = start;
  op.shape[axis] = count;
  op.steps[axis] = step;
  return x.builder().add(std::move(op), {x});
}

Value concat(std::span<const Value> parts, int axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  const int rank = parts[0].rank();
  axis = resolve(axis, rank);
  std::vector<Value> matched(parts.begin(), parts.end());
  if (std::ranges::count(parts, rank, &Value::rank) == std::ssize(parts)) {
    for (int other = 0; other < rank; ++other) {
      if (other == axis) continue;
      Dim extent = parts[0].dim(other);
      for (const Value part : parts) extent = plainer(extent, part.dim(other));
      for (Value& part : matched) part = assume(part, other, extent, "joined tensors must match");
    }
  }
  return parts[0].builder().add(Concat{axis}, matched);
}

Value gather(Value data, Value indices, int axis) {
  return data.builder().add(Gather{resolve(axis, data.rank())}, {data, indices});
}

Value reduce(Combine combine, Value x, Axes axes) {
  for (int& axis : axes) axis = resolve(axis, x.rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return x.builder().add(Reduce{combine, std::move(axes)}, {x});
}

Value mean(Value x, Axes axes) {
  // A 16-bit float holds neither the sum nor the count of a long axis.
  const Value wide = is_half(x.element()) ? cast(x, DataType::float32) : x;
  const Value sum = reduce(Combine::sum, wide, std::move(axes));
  Dim count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (sum.dim(axis) == 1) count = count * x.dim(axis);
  }
  return cast(sum / cast(dim_value(x.builder(), count), wide.element()), x.element());
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) fail("a matrix product cannot take a scalar");
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);

  const Dim depth = plainer(a.dim(-1), b.dim(-2));
  if (always_differ(a.dim(-1), b.dim(-2))) {
    fail("matrices of shapes {} and {} cannot be multiplied", text(a.shape()), text(b.shape()));
  }
  a = assume(a, a.rank() - 1, depth, "a product's inner extents must match");
  b = assume(b, b.rank() - 2, depth, "a product's inner extents must match");
  const Shape batch = common_shape(batch_of(a), batch_of(b));
  const bool shared = product(batch_of(b)) == 1;
  return a.builder().add(MatMul{},
                         {broadcast_batch(a, batch),
                          shared ? reshape(b, {depth, b.dim(-1)}) : broadcast_batch(b, batch)});
}

}  // namespace stoker::ir
