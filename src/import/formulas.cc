#include "import/formulas.h"

#include <numeric>

#include "base/error.h"
#include "base/overloaded.h"

namespace stoker::import {

Value Operand::like(Value other) const {
  return std::visit(Overloaded{[](Value value) { return value; },
                               [&](double number) { return scalar_like(other, number); },
                               [&](const Dim& dim) {
                                 return cast(dim_value(other.builder(), dim), other.element());
                               }},
                    held_);
}

Value apply(Function function, Value a) { return map(function, {a}); }
Value apply(Function function, Value a, const Operand& b) { return map(function, {a, b.like(a)}); }
Value minimum(Value a, const Operand& b) { return apply(Function::min, a, b); }
Value maximum(Value a, const Operand& b) { return apply(Function::max, a, b); }
Value clamp(Value x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}
Value equal(Value a, const Operand& b) { return apply(Function::equal, a, b); }
Value operator<(Value a, const Operand& b) { return apply(Function::less, a, b); }
Value operator<=(Value a, const Operand& b) { return apply(Function::less_equal, a, b); }
Value operator>(Value a, const Operand& b) { return b.like(a) < a; }
Value operator>=(Value a, const Operand& b) { return b.like(a) <= a; }
Value operator&(Value a, const Operand& b) { return apply(Function::bit_and, a, b); }
Value operator|(Value a, Value b) { return apply(Function::bit_or, a, b); }
Value logical_not(Value x) { return equal(x, 0.0); }

Value where(Value condition, Value if_true, const Operand& if_false) {
  return select(condition, if_true, if_false.like(if_true));
}

Value replace(Value x, Value condition, const Operand& value) {
  return select(condition, value.like(x), x);
}

Value modulo(Value a, const Operand& b) {
  const Value divisor = b.like(a);
  const Value rest = apply(Function::rem, a, divisor);
  const Value opposed = ((rest < 0.0) & (divisor > 0.0)) | ((rest > 0.0) & (divisor < 0.0));
  return select(opposed, rest + divisor, rest);
}

Value operator+(Value a, const Dim& b) { return apply(Function::add, a, b); }
Value operator-(Value a, const Dim& b) { return apply(Function::sub, a, b); }
Value operator*(Value a, const Dim& b) { return apply(Function::mul, a, b); }
Value operator/(Value a, const Dim& b) { return apply(Function::div, a, b); }
Value operator-(double a, Value b) { return scalar_like(b, a) - b; }
Value operator/(double a, Value b) { return scalar_like(b, a) / b; }

Value as_index(Value x) { return cast(x, DataType::int64); }
Value as_float(Value x) { return cast(x, DataType::float32); }
Value widen(Value x) { return is_half(x.element()) ? as_float(x) : x; }

Value filled(Value like, double value, Shape shape) {
  return broadcast(scalar_like(like, value), std::move(shape));
}

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis {} among {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes axis_range(int from, int to) {
  Axes axes(std::max(to - from, 0));
  std::iota(axes.begin(), axes.end(), from);
  return axes;
}

Shape extents(Value x, int from, int to) {
  if (from < 0 || from > to || to > x.rank()) fail("{} has too few axes", text(x.shape()));
  return {x.shape().begin() + from, x.shape().begin() + to};
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape with_extent(Shape shape, int axis, const Dim& extent) {
  shape[checked_axis(axis, static_cast<int>(shape.size()))] = extent;
  return shape;
}

Dim count_of(Value x) { return product(x.shape()); }

Value flatten(Value x) { return reshape(x, {count_of(x)}); }

Value regroup(Value x, int from, int to, const Shape& shape) {
  return reshape(x, joined(joined(extents(x, 0, from), shape), extents(x, to, x.rank())));
}

Value merge(Value x, int from, int to) {
  return regroup(x, from, to, {product(extents(x, from, to))});
}

Value along(Value vector, int axis, int rank) {
  return reshape(vector, with_extent(Shape(rank, 1), axis, count_of(vector)));
}

Value coordinate(Value x, int axis) {
  return along(iota(x.builder(), x.dim(checked_axis(axis, x.rank()))), axis, x.rank());
}

Value pick(Value x, int axis, const Dim& index) { return squeeze(slice(x, axis, index, 1), axis); }

Value flip(Value x, int axis) {
  const Dim& extent = x.dim(checked_axis(axis, x.rank()));
  return slice(x, axis, extent - 1, extent, -1);
}

Value swap_last(Value x) { return move_axis(x, -1, -2); }

Value join(std::initializer_list<Value> parts, int axis) {
  return ir::concat({parts.begin(), parts.size()}, axis);
}

Value stack(Values parts, int axis) {
  for (Value& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

Value repeat(Value x, int axis, const Dim& times) {
  const Value spread = unsqueeze(x, axis + 1);
  return merge(broadcast(spread, with_extent(spread.shape(), axis + 1, times)), axis, axis + 2);
}

Value tile(Value x, int axis, const Dim& times) {
  return merge(repeat(unsqueeze(x, axis), axis, times), axis, axis + 2);
}

Value pad_axis(Value x, int axis, const Dim& before, const Dim& after, const Operand& fill) {
  const Shape none(x.rank(), 0);
  return x.builder().add(ir::Pad{with_extent(none, axis, before), with_extent(none, axis, after)},
                         {x, fill.like(x)});
}

Value sum(Value x, Axes axes) { return reduce(Combine::sum, x, std::move(axes)); }

Value softmax(Value x, int axis) {
  return x.builder().add(ir::Softmax{checked_axis(axis, x.rank())}, {x});
}

Value log_sum_exp(Value x, const Axes& axes) {
  const Value top = reduce(Combine::max, x, axes);
  const Value shift = where(apply(Function::abs, top) < kInfinity, top, 0.0);
  return apply(Function::log, sum(apply(Function::exp, x - shift), axes)) + shift;
}

Value leaky_relu(Value x, const Operand& slope) { return select(x < 0.0, x * slope.like(x), x); }

Value elu(Value x, double alpha) { return select(x < 0.0, apply(Function::expm1, x) * alpha, x); }

Value softplus(Value x) {
  const Value tail = apply(Function::exp, -apply(Function::abs, x));
  return apply(Function::relu, x) + apply(Function::log1p, tail);
}

Value softsign(Value x) { return x / (apply(Function::abs, x) + 1.0); }

Value hard_sigmoid(Value x, double alpha, double beta) { return clamp(x * alpha + beta, 0.0, 1.0); }

Value local_response_norm(Value x, int64_t size, double alpha, double beta, double bias) {
  // The channels are the width of an image that has one channel.
  const Value last = move_axis(x, 1, -1);
  const Value rows = reshape(last, {product(extents(last, 0, x.rank() - 1)), 1, x.dim(1), 1});
  const ir::Window window{{1, size}, {1, 1}, {1, 1}, {0, (size - 1) / 2}, {0, size / 2}};
  const Value squares = x.builder().add(ir::Pool{Combine::sum, window}, {rows * rows});
  const Value base = squares * (alpha / static_cast<double>(size)) + bias;
  return move_axis(reshape(rows * apply(Function::pow, base, -beta), last.shape()), -1, 1);
}

}  // namespace stoker::import
