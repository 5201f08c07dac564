#include "ir/shape_rules.h"

#include <algorithm>

#include "base/error.h"
#include "ir/axes.h"

namespace stoker::ir {
namespace {

bool is_negative(const Dim& dim) { return Dim(-1).is_at_least(dim); }

/// One call operator for each primitive.
class Rules {
 public:
  Rules(const Op& op, std::span<const Type* const> operands, std::span<const std::string> symbols)
      : op_(op), operands_(operands), symbols_(symbols) {}

  Type infer() const {
    Type type = std::visit(*this, op_);
    expect(type.element <= DataType::boolean, "the element type is unknown");
    expect(type.rank() <= kMaxRank, "the result has more than 32 axes");
    expect(std::ranges::none_of(type.shape, is_negative), "the result has a negative extent");
    (void)(product(type.shape) * static_cast<int64_t>(size_of(type.element)));  // May overflow.
    return type;
  }

  Type operator()(const Input& op) const { return source(op.type, op.shape); }
  Type operator()(const Iota& op) const { return source(DataType::int64, {op.length}); }
  Type operator()(const DimValue& /*op*/) const { return source(DataType::int64, {}); }

  Type operator()(const Constant& op) const {
    const Dim bytes = Dim(op.value.count()) * static_cast<int64_t>(size_of(op.value.type));
    if (bytes != static_cast<int64_t>(op.value.bytes.size)) {
      fail("a constant of shape {} needs {} bytes but has {}", text(to_shape(op.value.shape)),
           bytes.value(), op.value.bytes.size);
    }
    return source(op.value.type, to_shape(op.value.shape));
  }

  Type operator()(const Map& op) const {
    const FunctionInfo& function = info(op.function);
    const Type& x = first_of(function.arity);
    for (int i = 1; i < function.arity; ++i) {
      const bool is_condition = op.function == Function::select && i == 2;
      expect(at(i).element == (is_condition ? DataType::boolean : x.element),
             "the element types don't match");
      expect(at(i).shape == x.shape, "the shapes differ");
    }
    expect(!(is_float(x.element) ? function.float_formula : function.integer_formula).empty(),
           "the function is not defined for this element type");
    return {function.is_predicate ? DataType::boolean : x.element, x.shape};
  }

  Type operator()(const Cast& op) const { return {op.type, first_of(1).shape}; }

  Type operator()(const Reshape& op) const {
    const Type& x = first_of(1);
    const Dim before = product(x.shape);
    const Dim after = product(op.shape);
    expect(!always_differ(before, after), "the number of elements changes");
    return {x.element, op.shape};
  }

  Type operator()(const Transpose& op) const {
    const Type& x = first_of(1);
    expect(std::ranges::is_permutation(op.order, all_axes(x.rank())),
           "the order must name each axis once");
    return {x.element, pick(x.shape, op.order)};
  }

  Type operator()(const Broadcast& op) const {
    const Type& x = first_of(1);
    expect_lengths(x.rank(), op.shape);
    for (int i = 0; i < x.rank(); ++i) {
      expect(x.shape[i] == 1 || x.shape[i] == op.shape[i], "only an extent of 1 can be repeated");
    }
    return {x.element, op.shape};
  }

  Type operator()(const Slice& op) const {
    const Type& x = first_of(1);
    expect_lengths(x.rank(), op.starts, op.shape, op.steps);
    expect(std::ranges::count(op.steps, 0) == 0, "a step is zero");
    for (int i = 0; i < x.rank(); ++i) {
      if (!op.shape[i].is_at_least(1)) continue;
      for (const Dim& end : {op.starts[i], op.starts[i] + (op.shape[i] - 1) * op.steps[i]}) {
        expect(!is_negative(end) && !end.is_at_least(x.shape[i]), "it reaches outside the tensor");
      }
    }
    return {x.element, op.shape};
  }

  Type operator()(const Concat& op) const {
    expect(!operands_.empty(), "there is nothing to join");
    Type result = at(0);
    expect_axes({op.axis});
    for (const Type* part : operands_.subspan(1)) {
      expect(part->rank() == result.rank(), "the ranks differ");
      const Dim total = result.shape[op.axis] + part->shape[op.axis];
      result.shape[op.axis] = part->shape[op.axis];
      expect(result == *part, "the element types or the other axes differ");
      result.shape[op.axis] = total;
    }
    return result;
  }

  Type operator()(const Pad& op) const {
    Type result = first_of(2);
    expect(at(1) == Type{result.element, {}}, "the filling must be a scalar of the data's type");
    expect_lengths(result.rank(), op.before, op.after);
    for (int i = 0; i < result.rank(); ++i) {
      expect(!is_negative(op.before[i]) && !is_negative(op.after[i]), "an amount is negative");
      result.shape[i] = result.shape[i] + op.before[i] + op.after[i];
    }
    return result;
  }

  Type operator()(const Gather& op) const {
    Type result = first_of(2);
    expect_axes({op.axis});
    expect(at(1).element == DataType::int32 || at(1).element == DataType::int64,
           "the indices must be int32 or int64");
    const auto place = result.shape.erase(result.shape.begin() + op.axis);
    result.shape.insert(place, at(1).shape.begin(), at(1).shape.end());
    return result;
  }

  Type operator()(const Reduce& op) const {
    Type result = first_of(1);
    expect_axes(op.axes);
    expect_known(op.combine);
    for (const int axis : op.axes) result.shape[axis] = 1;
    return result;
  }

  Type operator()(const MatMul& /*op*/) const {
    Type result = first_of(2);
    const Shape& a = at(0).shape;
    const Shape& b = at(1).shape;
    result.element = type_of_products();
    expect(a.size() >= 2 && b.size() >= 2, "each operand needs two axes");
    expect(b.size() == 2 || std::equal(a.begin(), a.end() - 2, b.begin(), b.end() - 2),
           "the leading axes differ");
    expect(a.back() == b[b.size() - 2], "the inner extents differ");
    result.shape.back() = b.back();
    return result;
  }

  Type operator()(const Conv& op) const {
    Type result = slide(first_of(2), op.window, op.spread);
    const Shape& weights = at(1).shape;
    result.element = type_of_products();
    expect(at(1).rank() == result.rank() &&
               std::equal(op.window.size.begin(), op.window.size.end(), weights.begin() + 1),
           "the weights don't have the window's size");
    expect(op.groups > 0 && weights[0].is_multiple_of(op.groups),
           "the groups must divide the output channels");
    expect(weights.back() * op.groups == result.shape.back(),
           "the weights are for another number of input channels");
    result.shape.back() = weights[0];
    return result;
  }

  Type operator()(const Pool& op) const {
    expect_known(op.combine);
    return slide(first_of(1), op.window, std::vector<int64_t>(op.window.size.size(), 1));
  }

  Type operator()(const Softmax& op) const { return along({op.axis}); }
  Type operator()(const Normalize& op) const { return along(op.axes); }

  Type operator()(const Attention& /*op*/) const {
    const Type& query = first_of(operands_.size() == 4 ? 4 : 3);
    expect_one_element_type();
    expect(is_float(query.element), "the elements must be floats");
    for (const Type* operand : operands_) expect(operand->rank() == 4, "each needs four axes");
    const Shape& q = query.shape;
    const Dim& keys = at(1).shape[2];
    const Dim& width = at(2).shape[3];
    const Dim& groups = at(1).shape[1];
    expect(groups == q[1] || (groups.is_constant() && q[1].is_constant() && groups.value() > 0 &&
                              q[1].value() > 0 && q[1].is_multiple_of(groups.value())),
           "the heads don't form equal groups");
    expect(at(1).shape == Shape{q[0], groups, keys, q[3]}, "the keys don't fit the queries");
    expect(at(2).shape == Shape{q[0], groups, keys, width}, "the values don't fit the keys");
    expect(operands_.size() == 3 || at(3).shape == Shape{q[0], q[1], q[2], keys},
           "the bias doesn't fit the scores");
    return {query.element, {q[0], q[1], q[2], width}};
  }

  Type operator()(const PrefixScan& op) const {
    expect_known(op.combine);
    expect(first_of(1).rank() > 0, "a scalar has no axis");
    return at(0);
  }

  Type operator()(const TopK& op) const {
    expect(first_of(1).rank() > 0, "a scalar has no axis");
    Shape shape = at(0).shape;
    expect(!is_negative(shape.back() - op.count), "the axis has too few elements");
    shape.back() = op.count;
    return {DataType::int64, shape};
  }

  Type operator()(const Scatter& op) const {
    const Type& values = first_of(2);
    expect_known(op.combine);
    expect(values.rank() == 2 && at(1) == Type{DataType::int64, values.shape},
           "each value of a matrix needs an int64 place");
    return {values.element, {values.shape[0], op.length}};
  }

  Type operator()(const Suppress& op) const {
    const Shape& scores = first_of(3).shape;
    expect_one_element_type();
    expect(at(0).element == DataType::float32 && scores.size() == 2 &&
               at(1).shape == Shape{scores[0], scores[1], 4} && at(2).shape == Shape{scores[0]},
           "the scores, boxes and thresholds don't fit");
    return {DataType::int64, {scores[0], op.count}};
  }

  Type operator()(const Recurrence& op) const {
    const Type& inputs = first_of(4);
    expect_one_element_type();
    expect(inputs.element == DataType::float32 && inputs.rank() == 4,
           "the inputs must be float32, with four axes");
    const Shape& shape = inputs.shape;
    const Dim& width = shape[3];
    expect(width.is_constant() && width.value() > 0 && width.value() <= Recurrence::kWidest,
           "the state's width is open or out of range");
    expect(shape[2] == op.gates() && at(1).shape == Shape{op.gates(), width, width} &&
               at(2).shape == Shape{op.gates(), width} &&
               at(3).shape == Shape{shape[1], op.states(), width},
           "the inputs, weights, bias and state don't fit");
    return {inputs.element, {shape[0], shape[1], op.states(), width}};
  }

  template <Control Effect>
  Type operator()(const Effect& /*op*/) const {
    return source(DataType::boolean, {});
  }

  Type operator()(const Measure& /*op*/) const {
    expect(first_of(1) == Type{DataType::int64, {}}, "a size must be an int64 scalar");
    return {DataType::boolean, {}};
  }

  Type operator()(const Assign& op) const {
    expect(first_of(1).rank() > 0 || !op.appends, "a scalar has no axis");
    return {DataType::boolean, {}};
  }

  Type operator()(const Recall& op) const {
    for (const int axis : op.open) {
      expect(axis >= 0 && axis < op.shape.size() && op.shape[axis].as_symbol(),
             "an open axis must be a symbol");
    }
    return source(op.type, op.shape);
  }

 private:
  const Type& at(size_t index) const { return *operands_[index]; }

  const Type& first_of(size_t count) const {
    expect(operands_.size() == count, "the number of operands is wrong");
    return at(0);
  }

  Type source(DataType element, Shape shape) const {
    expect(operands_.empty(), "it takes no operands");
    return {element, std::move(shape)};
  }

  Type along(const Axes& axes) const {
    expect(is_float(first_of(1).element), "the elements must be floats");
    expect_axes(axes);
    return at(0);
  }

  Type slide(Type x, const Window& window, const std::vector<int64_t>& spread) const {
    expect(x.rank() >= 3, "the input needs a batch axis, a spatial axis and channels");
    expect_lengths(x.rank() - 2, window.size, window.stride, window.dilation, window.before,
                   window.after, spread);
    for (int i = 0; i < x.rank() - 2; ++i) {
      expect(std::min({window.size[i], window.stride[i], window.dilation[i], spread[i]}) > 0,
             "sizes, strides and dilations must be positive");
      Dim& extent = x.shape[i + 1];
      const Dim padded = (extent - 1) * spread[i] + 1 + window.before[i] + window.after[i];
      const Dim reach = Dim(window.size[i] - 1) * window.dilation[i] + 1;
      extent = floor_div(padded - reach, window.stride[i]) + 1;
    }
    return x;
  }

  void expect_axes(const Axes& axes) const {
    int previous = -1;
    for (const int axis : axes) {
      expect(axis > previous && axis < at(0).rank(), "an axis is repeated or out of range");
      previous = axis;
    }
  }

  void expect_lengths(size_t length, const auto&... lists) const {
    expect(((lists.size() == length) && ...), "an attribute doesn't have one entry an axis");
  }

  void expect_one_element_type() const {
    for (const Type* operand : operands_) {
      expect(operand->element == at(0).element, "the element types differ");
    }
  }

  DataType type_of_products() const {
    if (is_8_bit(at(0).element) && at(1).element == DataType::int8) return DataType::int32;
    expect_one_element_type();
    return at(0).element;
  }

  void expect_known(Combine combine) const {
    if (combine > Combine::max) fail("a reduction is of an unknown kind");
  }

  void expect(bool holds, std::string_view problem) const {
    if (holds) return;
    std::string list;
    for (const Type* type : operands_)
      list += (list.empty() ? " of " : ", ") + text(*type, symbols_);
    fail("{}, in {}{}", problem, text(op_, symbols_), list);
  }

  const Op& op_;
  std::span<const Type* const> operands_;
  std::span<const std::string> symbols_;
};

}  // namespace

Type infer_type(const Op& op, std::span<const Type* const> operands,
                std::span<const std::string> symbols) {
  return Rules(op, operands, symbols).infer();
}

bool always_differ(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a != b;
  return a != b && ((a - b).is_at_least(1) || (b - a).is_at_least(1));
}

}  // namespace stoker::ir
