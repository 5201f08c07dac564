#pragma once

#include <limits>

#include "builder/formulas.h"

// Formulas that the importers share, beyond the builder's.

namespace stoker::import {

using ir::Axes;
using ir::Combine;
using ir::Dim;
using ir::Function;
using ir::Shape;
using ir::Value;
using Values = std::vector<Value>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A value, a number or a dimension. The last two take the element type of what they meet.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Value value) : held_(value) {}
  Operand(double number) : held_(number) {}
  Operand(const Dim& dim) : held_(dim) {}
  // NOLINTEND(google-explicit-constructor)

  Value like(Value other) const;

 private:
  std::variant<Value, double, Dim> held_;
};

Value apply(Function function, Value a);
Value apply(Function function, Value a, const Operand& b);
Value minimum(Value a, const Operand& b);
Value maximum(Value a, const Operand& b);
Value clamp(Value x, const Operand& low, const Operand& high);
Value equal(Value a, const Operand& b);
Value operator<(Value a, const Operand& b);
Value operator<=(Value a, const Operand& b);
Value operator>(Value a, const Operand& b);
Value operator>=(Value a, const Operand& b);
Value operator&(Value a, const Operand& b);
Value operator|(Value a, Value b);
Value logical_not(Value x);
Value where(Value condition, Value if_true, const Operand& if_false);
/// `x`, with `value` wherever `condition` holds.
Value replace(Value x, Value condition, const Operand& value);
/// The remainder with the sign of `b`.
Value modulo(Value a, const Operand& b);

Value operator+(Value a, const Dim& b);
Value operator-(Value a, const Dim& b);
Value operator*(Value a, const Dim& b);
Value operator/(Value a, const Dim& b);
Value operator-(double a, Value b);
Value operator/(double a, Value b);

Value as_index(Value x);
Value as_float(Value x);
/// 16-bit floats as float32, and the rest as they are.
Value widen(Value x);
Value filled(Value like, double value, Shape shape);

/// `axis` counted from the start. Throws unless it is one of `rank`.
int checked_axis(int64_t axis, int rank);
/// from, from + 1, ..., to - 1.
Axes axis_range(int from, int to);
/// Extents `from` to `to`, without the last.
Shape extents(Value x, int from, int to);
Shape joined(Shape first, const Shape& second);
Shape with_extent(Shape shape, int axis, const Dim& extent);
Dim count_of(Value x);

Value flatten(Value x);
/// Replaces axes `from` to `to`, without the last, with `shape`.
Value regroup(Value x, int from, int to, const Shape& shape);
/// Joins axes `from` to `to`, without the last, into one.
Value merge(Value x, int from, int to);
/// A vector or scalar as a tensor of `rank` axes that runs along `axis`.
Value along(Value vector, int axis, int rank);
/// Each element's coordinate on `axis`, with extent 1 on the other axes.
Value coordinate(Value x, int axis);
/// The part at `index`, without that axis.
Value pick(Value x, int axis, const Dim& index);
Value flip(Value x, int axis);
Value swap_last(Value x);
Value join(std::initializer_list<Value> parts, int axis);
Value stack(Values parts, int axis);
/// Repeats each element `times` in a row along `axis`.
Value repeat(Value x, int axis, const Dim& times);
/// Repeats the whole axis.
Value tile(Value x, int axis, const Dim& times);
Value pad_axis(Value x, int axis, const Dim& before, const Dim& after, const Operand& fill);

Value sum(Value x, Axes axes);
Value softmax(Value x, int axis);

Value log_sum_exp(Value x, const Axes& axes);
Value leaky_relu(Value x, const Operand& slope);
Value elu(Value x, double alpha);
Value softplus(Value x);
Value softsign(Value x);
Value hard_sigmoid(Value x, double alpha, double beta);
/// Divides each element by (bias + alpha * the mean square of `size` channels around it)^beta.
Value local_response_norm(Value x, int64_t size, double alpha, double beta, double bias);

}  // namespace stoker::import
