#include "flow/padding.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "builder/formulas.h"
#include "ir/attributes.h"
#include "ir/polynomial.h"

namespace stoker::flow {
namespace {

using namespace ir;
using enum Condition::Kind;

/// A pass over more elements than this, or a sort of more, takes longer than one more launch.
constexpr int64_t kMostPadded = 1 << 23, kMostSorted = 1 << 10;

Value less(Value a, Value b) { return map(Function::less, {a, b}); }

/// What leaves any element as it is when combined with it.
double neutral(Combine combine, DataType type) {
  if (combine == Combine::sum || combine == Combine::product) return combine == Combine::product;
  if (type == DataType::boolean) return combine == Combine::min;
  return combine == Combine::min ? INFINITY : -INFINITY;
}

/// What TopK ranks last.
double worst(const TopK& op, DataType type) {
  if (op.largest) return neutral(Combine::max, type);
  return is_float(type) ? NAN : neutral(Combine::min, type);
}

}  // namespace

Padding::Padding(Builder& builder) : builder_(builder) {
  for (int i = 0; i < builder.symbol_count(); ++i) bounds_.push_back(Dim::symbol(i));
}

void Padding::define(int symbol, Value count, const Dim& bound) {
  bounds_[symbol] = this->bound(bound);
  counts_[symbol] = count;
}

bool Padding::is_open(const Dim& dim) const {
  return std::ranges::any_of(dim.symbols(), [&](int symbol) { return counts_.contains(symbol); });
}

bool Padding::is_open(const Shape& shape) const { return open_axis(shape) < std::ssize(shape); }

int Padding::open_axis(const Shape& shape) const {
  const auto found = std::ranges::find_if(shape, [&](const Dim& dim) { return is_open(dim); });
  return static_cast<int>(found - shape.begin());
}

Shape Padding::bound(Shape shape) const {
  for (Dim& dim : shape) dim = bound(dim);
  return shape;
}

bool Padding::grows(const Dim& dim) const {
  const auto factor_grows = [&](const Atom& atom) {
    return grows(atom.left) &&
           (atom.kind == Atom::Kind::quotient ? !is_open(atom.right) : grows(atom.right));
  };
  return std::ranges::all_of(variable_part(dim), [&](const Monomial& term) {
    const auto& [coefficient, factors] = term;
    if (std::ranges::none_of(factors, [&](const Atom& f) { return is_open(to_dim(f)); }))
      return true;
    return coefficient > 0 && std::ranges::all_of(factors, factor_grows) &&
           (factors.size() == 1 || std::ranges::all_of(factors, &Atom::non_negative));
  });
}

Value Padding::value_of(const Dim& dim) const {
  if (!is_open(dim)) return dim_value(builder_, dim);
  const auto factor = [&](const Atom& atom) {
    if (!is_open(to_dim(atom))) return dim_value(builder_, to_dim(atom));
    if (atom.kind == Atom::Kind::symbol) return counts_.at(atom.symbol);
    const Value left = value_of(atom.left), right = value_of(atom.right);
    if (atom.kind == Atom::Kind::min) return map(Function::min, {left, right});
    if (atom.kind == Atom::Kind::max) return map(Function::max, {left, right});
    if (!atom.left.is_at_least(0)) fail("a size that may be negative is divided");
    return left / right;
  };
  Value total = dim_value(builder_, dim.constant_term());
  for (const auto& [coefficient, factors] : variable_part(dim)) {
    Value term = dim_value(builder_, coefficient);
    for (const Atom& atom : factors) term = term * factor(atom);
    total = total + term;
  }
  return total;
}

void Padding::assume(Condition condition) {
  condition.left = bound(condition.left);
  condition.right = bound(condition.right);
  if (condition.kind == at_most && builder_.proves_at_most(condition.left, condition.right)) return;
  for (const int symbol : (condition.right - condition.left).symbols()) {
    if (builder_.is_late(Dim::symbol(symbol))) fail("its bound depends on the data too");
  }
  conditions_.add(std::move(condition), {});
}

Value Padding::filled(Value x, const Shape& shape, double filling) const {
  if (!is_open(shape)) return x;
  const int axis = open_axis(shape);
  Shape along(shape.size(), 1);
  along[axis] = x.dim(axis);
  const Value place = ir::reshape(iota(builder_, x.dim(axis)), along);
  return select(less(place, value_of(shape[axis])), x, scalar_like(x, filling));
}

Value Padding::reshape(Value x, const Shape& from, const Shape& to) {
  // Either way the elements lie in runs, each of which ends in its padding.
  const auto runs = [&](const Shape& s) { return product(std::span(s).first(open_axis(s))); };
  const auto length = [&](const Shape& s) { return product(std::span(s).subspan(open_axis(s))); };
  if (runs(from) == runs(to)) return ir::reshape(x, bound(to));

  const auto relocated = [&](Value place, const Dim& old_length, const Dim& new_length) {
    const Value run = value_of(old_length);
    return place / run * value_of(new_length) + map(Function::rem, {place, run});
  };
  const Dim total = product(x.shape());
  const Value place = ir::reshape(iota(builder_, total), bound(to));
  const Value packed = relocated(place, bound(length(to)), length(to));
  const Value source = relocated(packed, length(from), bound(length(from)));
  return ir::gather(ir::reshape(x, {total}), filled(source, to, 0), 0);
}

Value Padding::concat(int axis, std::span<const Shape> shapes, std::span<const Value> parts) {
  const Value joined = ir::concat(parts, axis);
  const Value place = iota(builder_, joined.dim(axis));
  Value source = place;
  Dim end;
  for (const Shape& shape : shapes.first(shapes.size() - 1)) {
    end = end + shape[axis];
    if (!is_open(shape[axis])) continue;
    const Value gap = value_of(bound(shape[axis]) - shape[axis]);
    source = select(less(place, value_of(end)), source, source + gap);
  }
  if (source == place) return joined;
  return ir::gather(joined, map(Function::min, {source, value_of(joined.dim(axis) - 1)}), axis);
}

Value Padding::gather(int axis, std::span<const Shape> shapes, Value data, Value indices) {
  if (const Dim& extent = shapes[0][axis]; is_open(extent)) {
    const Value given = cast(indices, DataType::int64), count = value_of(extent);
    const Value zero = scalar_like(count, 0), outside = value_of(data.dim(axis));
    const Value index = select(less(given, zero), given + count, given);
    indices = select(less(index, zero), outside, select(less(index, count), index, outside));
  }
  if (is_open(shapes[1])) {
    assume({at_most, min(product(shapes[1]), 1), data.dim(axis), "padding needs a row to read"});
  }
  return ir::gather(data, filled(indices, shapes[1], 0), axis);
}

Value Padding::add_open(const Node& node, std::span<const Shape> shapes,
                        std::vector<Value> operands) {
  if (const auto* op = node.as<DimValue>()) return value_of(op->value);
  if (const auto* op = node.as<Concat>()) return concat(op->axis, shapes, operands);
  if (const auto* op = node.as<Gather>()) return gather(op->axis, shapes, operands[0], operands[1]);
  if (node.as<Reshape>()) return reshape(operands[0], shapes[0], node.type.shape);

  const auto is_among = [&](const Axes& axes) {
    return std::ranges::count(axes, open_axis(shapes[0])) > 0;
  };
  const auto fill = [&](int index, double filling) {
    operands[index] = filled(operands[index], shapes[index], filling);
  };
  // Whether the true results depend on the true elements alone, once the padding is filled.
  bool is_safe = true;
  if (const auto* reduce = node.as<Reduce>()) {
    if (is_among(reduce->axes)) fill(0, neutral(reduce->combine, node.type.element));
  } else if (const auto* top = node.as<TopK>()) {
    fill(0, worst(*top, operands[0].element()));
    if (is_open(top->count)) assume({at_most, top->count, kMostSorted, "too much would be sorted"});
  } else if (node.as<Scatter>()) {
    fill(1, -1);
  } else if (node.as<Suppress>()) {
    fill(0, NAN);
  } else if (const auto* slice = node.as<Slice>()) {
    is_safe = !is_open(slice->starts);
  } else if (const auto* softmax = node.as<Softmax>()) {
    is_safe = !is_among({softmax->axis});
  } else {
    is_safe = node.as<Map>() || node.as<Cast>() || node.as<Iota>() || node.as<PrefixScan>() ||
              is_view(node.op);
  }
  if (!is_safe) fail("a {} needs it", name_of(node.op));
  Op op = node.op;
  for_each_dim(op, [&](Dim& dim) { dim = bound(dim); });
  return builder_.add(std::move(op), operands);
}

Value Padding::add(const Graph& source, const Node& node, std::vector<Value> operands) {
  std::vector<Shape> shapes;
  for (const NodeId operand : node.inputs) shapes.push_back(source[operand].type.shape);
  bool mentions = std::ranges::any_of(shapes, [&](const Shape& shape) { return is_open(shape); });
  Op op = node.op;
  for_each_dim(op, [&](const Dim& dim) { mentions = mentions || is_open(dim); });
  if (!mentions) return builder_.add(std::move(op), operands);

  const Shape& shape = node.type.shape;
  if (is_open(shape)) {
    const int axis = open_axis(shape);
    if (is_open(Shape(shape.begin() + axis + 1, shape.end()))) fail("it sizes two axes at once");
    if (!grows(shape[axis])) fail("an extent may shrink as it grows");
    assume({at_most, product(shape), kMostPadded, "a padded tensor would be too large"});
  }
  const Value result = add_open(node, shapes, std::move(operands));
  if (result.shape() != bound(shape)) fail("a {} has another shape at the bound", name_of(op));
  return result;
}

}  // namespace stoker::flow
