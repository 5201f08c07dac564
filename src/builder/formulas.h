#pragma once

#include "builder/builder.h"

// Tensor formulas over a Builder. Operands broadcast as in NumPy, and negative axes count from the
// end.

namespace stoker::ir {

inline constexpr int kMostViews = 32;

Value constant(Builder& builder, Literal literal);
Value scalar(Builder& builder, DataType type, double value);
/// A scalar of `like`'s element type.
Value scalar_like(Value like, double value);
Value dim_value(Builder& builder, const Dim& value);
/// A one-dimensional int64 tensor.
Value dim_values(Builder& builder, std::span<const Dim> values);
Value iota(Builder& builder, const Dim& length);

Value map(Function function, std::initializer_list<Value> operands);
Value select(Value condition, Value if_true, Value if_false);
Value cast(Value x, DataType type);
Value operator-(Value x);
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);

Value reshape(Value x, Shape shape);
Value unsqueeze(Value x, int axis);
Value squeeze(Value x, int axis);
Value transpose(Value x, Axes order);
Value move_axis(Value x, int from, int to);
/// Adds leading axes as needed. An open axis is never repeated: it is required to match.
Value broadcast(Value x, Shape shape);
/// Gives `extent` to an open axis that must have either that or 1.
Value stretch(Value x, int axis, const Dim& extent, std::string_view reason);
/// The shape to which NumPy would broadcast both. It leaves the checks to `broadcast`.
Shape common_shape(const Shape& a, const Shape& b);
/// What a Broadcast repeats, or else `x`.
Value unbroadcast(Value x);
/// What `x` is a view of, or else `x`. It gives up after kMostViews, so that it takes constant
/// time.
Value under_views(Value x);
Value slice(Value x, int axis, const Dim& start, const Dim& count, int64_t step = 1);
Value concat(std::span<const Value> parts, int axis);
Value gather(Value data, Value indices, int axis);

/// The axes stay, with extent 1.
Value reduce(Combine combine, Value x, Axes axes);
Value mean(Value x, Axes axes);
/// NumPy's matmul.
Value matmul(Value a, Value b);

}  // namespace stoker::ir
