#include "support/random_steps.h"

#include <array>
#include <cmath>

namespace stoker::testing {
namespace {

using ir::Axes;

/// Large, so that a row of nearly equal values doesn't magnify their rounding.
constexpr double kEpsilon = 0.5;

/// Each public method is a kind of step.
class Steps {
 public:
  Steps(Dice& dice, Value x, std::span<const Value> others)
      : dice_(dice), x_(x), others_(others), net_(static_cast<Network&>(x.builder())) {}

  Value unary() { return activate(x_); }

  Value binary() {
    const Value y = partner(x_);
    switch (dice_.below(5)) {
      case 0: return x_ + y;
      case 1: return y - x_;
      case 2: return x_ * sigmoid(y);
      case 3: return map(Function::max, {y, x_});
      default: return select(net_.integers(thinned(x_.shape()), DataType::boolean, 0, 1), x_, y);
    }
  }

  Value scale_or_shift() {
    Extents shape(x_.rank(), 1);
    const int axis = dice_.flip() ? x_.rank() - 1 : any_axis();
    if (x_.dim(axis).is_constant() && dice_.below(4) != 0) shape[axis] = x_.dim(axis).value();
    const Value amount = map(Function::tanh, {net_.weights(shape)}) * 0.25 + 1;
    return map(dice_.one_of({Function::add, Function::sub, Function::mul, Function::div}),
               {x_, amount});
  }

  Value transposed() { return transpose(x_, dice_.permutation(x_.rank())); }

  Value reshaped() {
    Shape shape = x_.shape();
    const int axis = any_axis();
    const int64_t factor = dice_.one_of({2, 2, 3, 4, 1});
    if (const auto rest = shape[axis].divided_by(factor); rest && dice_.flip()) {
      shape[axis] = *rest;
      shape.insert(shape.begin() + axis + dice_.below(2), factor);
    } else if (axis > 0) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    }
    return reshape(x_, shape);
  }

  Value repeated() {
    const int axis = any_axis();
    const Value lifted = x_.dim(axis) == 1 ? x_ : unsqueeze(x_, axis);
    Shape shape = lifted.shape();
    shape[axis] = dice_.one_of<Dim>({2, 3, Dim::symbol(0)});
    return broadcast(lifted, shape);
  }

  Value sliced() {
    const int axis = any_axis();
    const Dim& extent = x_.dim(axis);
    const Dim half = ceil_div(extent, 2);
    switch (dice_.below(5)) {
      case 0: return slice(x_, axis, 0, half, 2);
      case 1: return slice(x_, axis, extent - 1, extent, -1);
      case 2: return slice(x_, axis, extent - half, half);
      case 3: return slice(x_, axis, extent - 1, 1);
      default: return slice(x_, axis, 0, half);
    }
  }

  Value split_and_joined() {
    const int axis = any_axis();
    const Dim cut = floor_div(x_.dim(axis), dice_.one_of({2, 3}));
    const Value head = slice(x_, axis, 0, cut);
    const Value tail = activate(slice(x_, axis, cut, x_.dim(axis) - cut));
    return dice_.flip() ? join({head, tail}, axis) : join({tail, head}, axis);
  }

  Value joined() {
    const Value y = broadcast(partner(x_), x_.shape());
    const int axis = any_axis();
    const Value pair = join({x_, y}, axis);
    switch (dice_.below(4)) {
      case 0: return join({y, activate(x_), x_}, axis);
      case 1: return join({x_, y, activate(reduce(Combine::max, pair, {axis}))}, axis);
      default: return pair;
    }
  }

  Value padded() {
    ir::Pad op{Shape(x_.rank(), 0), Shape(x_.rank(), 0)};
    for (Shape* side : {&op.before, &op.after, &op.after}) side->at(any_axis()) = 1;
    return net_.add(op, {x_, scalar_like(x_, dice_.below(2))});
  }

  Value gathered() {
    const int axis = any_axis();
    const Dim& extent = x_.dim(axis);
    const int64_t least = extent.is_constant() ? extent.value() : 1;
    const Shape shape = dice_.one_of<Shape>({{}, {5}, {2, 3}, {Dim::symbol(1)}});
    if (x_.rank() == 1 && shape.empty()) return {};
    if (dice_.flip()) return gather(x_, iota(net_, extent * 2) / 2, axis);
    const DataType type = dice_.one_of({DataType::int32, DataType::int64});
    return gather(x_, net_.integers(shape, type, -least, least - 1), axis);
  }

  Value reduced() {
    const Axes axes = some_axes();
    return dice_.flip() ? mean(x_, axes)
                        : reduce(dice_.one_of({Combine::min, Combine::max}), x_, axes);
  }

  Value softened() {
    const int axis = any_axis();
    if (dice_.flip()) return softmax(x_, axis);
    const Value powers = map(Function::exp, {x_ - reduce(Combine::max, x_, {axis})});
    return powers / reduce(Combine::sum, powers, {axis});
  }

  Value normalized() {
    const Axes axes = dice_.flip() ? Axes{x_.rank() - 1} : some_axes();
    const bool center = dice_.flip();
    if (dice_.flip()) return net_.add(ir::Normalize{axes, kEpsilon, center}, {x_});
    const Value y = center ? x_ - mean(x_, axes) : x_;
    const Value variance = mean(y * y, axes) + kEpsilon;
    return dice_.flip() ? y / map(Function::sqrt, {variance})
                        : map(Function::rsqrt, {variance}) * y;
  }

  Value dense() { return has_few_channels(x_) ? linear(x_, any_width()) : Value(); }

  Value convolved() {
    if (x_.rank() < 3) return {};
    const bool channels_first = dice_.flip();
    const Value x = channels_first ? move_axis(x_, 1, -1) : x_;
    if (!has_few_channels(x)) return {};
    Square square{.size = dice_.one_of({1, 1, 3}), .stride = dice_.one_of({1, 1, 2})};
    Value y;
    switch (dice_.below(8)) {
      case 0: y = depthwise(x, square); break;
      case 1: y = pool(Combine::max, x, square); break;
      case 2: y = pool(Combine::sum, x, square) / std::pow(square.size, x.rank() - 2); break;
      case 3: y = join({relu(conv(x, 8, square)), relu(conv(x, 16, square))}, -1); break;
      default:
        square.dilation = dice_.one_of({1, 1, 1, 2});
        square.spread = square.stride == 1 ? dice_.one_of({1, 1, 1, 2}) : 1;
        square.groups = x.dim(-1).is_multiple_of(2) ? dice_.one_of({1, 1, 2}) : 1;
        y = conv(x, square.groups * any_width(), square);
    }
    return channels_first ? move_axis(y, -1, 1) : y;
  }

  Value multiplied() {
    if (x_.rank() < 2) return {};
    const Value other = map(Function::tanh, {broadcast(partner(x_), x_.shape())});
    return matmul(x_, move_axis(other, -1, -2)) /
           cast(dim_value(net_, x_.dim(-1)), DataType::float32);
  }

  Value attended() {
    if (x_.rank() != 3 || !has_few_channels(x_)) return {};
    const int64_t heads = dice_.one_of({1, 2, 3});
    const int64_t depth = dice_.one_of({3, 8, 32});
    const Value bounded = map(Function::tanh, {x_});
    const auto project = [&] {
      const Value all = linear(bounded, heads * depth);
      return move_axis(reshape(all, {x_.dim(0), x_.dim(1), heads, depth}), 2, 1);
    };
    const Value q = project();
    const Value k = move_axis(project(), 2, 3);
    const double scale = 1 / std::sqrt(depth);
    Value scores = dice_.flip() ? matmul(q * scale, k) : matmul(q, k) * scale;
    if (dice_.flip()) scores = scores + net_.normal(thinned(scores.shape()));
    if (dice_.flip()) {
      const Value keep = net_.integers(thinned(scores.shape()), DataType::boolean, 0, 1);
      scores = select(keep, scores, scalar_like(scores, dice_.one_of({-1e9, -3e38})));
    }
    const Value mixed = move_axis(matmul(softmax(scores, 3), project()), 1, 2);
    return reshape(mixed, {x_.dim(0), x_.dim(1), heads * depth});
  }

 private:
  int any_axis() { return dice_.below(x_.rank()); }
  int64_t any_width() { return dice_.one_of({1, 3, 5, 8, 8, 16, 16, 24, 33}); }

  Axes some_axes() {
    const int first = any_axis();
    const int second = any_axis();
    return first == second ? Axes{first} : Axes{std::min(first, second), std::max(first, second)};
  }

  static bool has_few_channels(Value x) {
    return x.rank() >= 2 && x.dim(-1).is_constant() && x.dim(-1).value() <= 200;
  }

  /// A shape that an input can have, and that broadcasts to `shape`.
  Shape thinned(Shape shape) {
    for (Dim& dim : shape) {
      if (dice_.below(3) == 0 || !(dim.is_constant() || dim.as_symbol())) dim = 1;
    }
    return shape;
  }

  /// An earlier value or a new input that broadcasts to x's shape.
  Value partner(Value x) {
    for (const Value other : others_) {
      if (other != x && other.shape() == x.shape() && dice_.below(4) != 0) return other;
    }
    return net_.normal(thinned(x.shape()));
  }

  Value activate(Value x) {
    switch (dice_.below(8)) {
      case 0: return x;
      case 1: return x * sigmoid(x);
      case 2: return x * (map(Function::erf, {x / std::sqrt(2)}) + 1) * 0.5;
      case 3: return clip(x, 0, 2);
      default:
        return map(dice_.one_of({Function::relu, Function::tanh, Function::neg, Function::sigmoid,
                                 Function::gelu_tanh}),
                   {x});
    }
  }

  Dice& dice_;
  Value x_;
  std::span<const Value> others_;
  Network& net_;
};

}  // namespace

Value random_step(Dice& dice, Value x, std::span<const Value> others) {
  // The kinds that are listed twice are the common ones in real networks.
  static constexpr std::array kKinds = {
      &Steps::unary,      &Steps::unary,      &Steps::binary,           &Steps::binary,
      &Steps::transposed, &Steps::transposed, &Steps::scale_or_shift,   &Steps::scale_or_shift,
      &Steps::reshaped,   &Steps::reshaped,   &Steps::reshaped,         &Steps::repeated,
      &Steps::sliced,     &Steps::joined,     &Steps::split_and_joined, &Steps::padded,
      &Steps::gathered,   &Steps::reduced,    &Steps::softened,         &Steps::normalized,
      &Steps::dense,      &Steps::dense,      &Steps::convolved,        &Steps::convolved,
      &Steps::convolved,  &Steps::multiplied, &Steps::attended,         &Steps::attended};
  Steps steps(dice, x, others);
  return (steps.*kKinds.at(dice.below(kKinds.size())))();
}

}  // namespace stoker::testing
