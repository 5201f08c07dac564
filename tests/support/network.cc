#include "support/network.h"

#include <cmath>
#include <numeric>

namespace stoker::testing {
namespace {

ir::Literal tabulate(DataType type, Extents shape, const std::function<double(int64_t)>& draw) {
  std::vector<double> values(ir::product(ir::to_shape(shape)).value());
  for (size_t i = 0; i < values.size(); ++i) values[i] = draw(static_cast<int64_t>(i));
  return ir::Literal::from_floats(type, std::move(shape), values);
}

/// Nearly normal: the sum of a draw's four bytes. Unlike the standard distributions, it is the same
/// with every library, and it is quick in an unoptimised build.
double bell(std::mt19937& random) {
  const uint32_t bits = random();
  const uint32_t sum = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24);
  return (sum + bits * 0x1p-32 - 510.5) / 148;
}

Network& network_of(Value x) { return static_cast<Network&>(x.builder()); }

Value weights_for(Value x, Extents shape, int64_t fan_in) {
  return network_of(x).weights(std::move(shape), 1 / std::sqrt(fan_in), x.element());
}

}  // namespace

Value Network::add_source(ir::Type type, Draw draw) {
  const Value value = input("x" + std::to_string(sources_.size()), type.element, type.shape);
  sources_.push_back({std::move(type), std::move(draw)});
  return value;
}

Value Network::normal(Shape shape, DataType type) {
  return add_source({type, std::move(shape)}, [this](int64_t) { return bell(random_); });
}

Value Network::integers(Shape shape, DataType type, int64_t low, int64_t high) {
  return add_source({type, std::move(shape)}, [=, this](int64_t) {
    return static_cast<double>(low + static_cast<int64_t>(random_()) % (high - low + 1));
  });
}

Value Network::repeating(Shape shape, DataType type, std::vector<double> values) {
  return add_source({type, std::move(shape)},
                    [values = std::move(values)](int64_t i) { return values[i % values.size()]; });
}

Value Network::weights(Extents shape, double deviation, DataType type) {
  const auto draw = [&](int64_t) { return deviation * bell(random_); };
  return constant(*this, tabulate(type, std::move(shape), draw));
}

std::vector<ir::Literal> Network::draw_inputs(const ir::Sizes& sizes) {
  std::vector<ir::Literal> inputs;
  inputs.reserve(sources_.size());
  for (const auto& [type, draw] : sources_) {
    inputs.push_back(tabulate(type.element, ir::evaluate(type.shape, sizes), draw));
  }
  return inputs;
}

Value clip(Value x, double low, double high) {
  return map(Function::min, {map(Function::max, {x, scalar_like(x, low)}), scalar_like(x, high)});
}

Value join(std::initializer_list<Value> parts, int axis) {
  return ir::concat({parts.begin(), parts.size()}, axis);
}

Value softmax(Value x, int axis) { return x.builder().add(ir::Softmax{axis}, {x}); }

Value biased(Value x) { return x + weights_for(x, {x.dim(-1).value()}, 16); }

Value linear(Value x, int64_t features) {
  const int64_t depth = x.dim(-1).value();
  return biased(matmul(x, weights_for(x, {depth, features}, depth)));
}

Value layer_norm(Value x) {
  const Value unit = x.builder().add(ir::Normalize{{x.rank() - 1}, 1e-5, true}, {x});
  return biased(unit * (weights_for(x, {x.dim(-1).value()}, 64) + 1));
}

ir::Window Square::window(int axes) const {
  const int64_t same = (size - 1) * dilation / 2;
  return {.size = Extents(axes, size),
          .stride = Extents(axes, stride),
          .dilation = Extents(axes, dilation),
          .before = Shape(axes, before.value_or(same)),
          .after = Shape(axes, after.value_or(same))};
}

Value conv(Value x, int64_t channels, const Square& square) {
  const int axes = x.rank() - 2;
  Extents shape(x.rank(), square.size);
  shape.front() = channels;
  shape.back() = x.dim(-1).value() / square.groups;
  const int64_t fan_in = std::reduce(shape.begin() + 1, shape.end(), 1L, std::multiplies{});
  const ir::Conv op{square.window(axes), square.groups, Extents(axes, square.spread)};
  return biased(x.builder().add(op, {x, weights_for(x, shape, fan_in)}));
}

Value depthwise(Value x, Square square) {
  square.groups = x.dim(-1).value();
  return conv(x, square.groups, square);
}

Value pool(Combine combine, Value x, const Square& square) {
  return x.builder().add(ir::Pool{combine, square.window(x.rank() - 2)}, {x});
}

Value window_block(Value x, int64_t shift) {
  const int64_t width = x.dim(-1).value();
  const auto roll = [](Value y, int64_t by) {
    for (const int axis : {1, 2}) {
      if (by % 4 != 0) y = join({slice(y, axis, by, 4 - by), slice(y, axis, 0, by)}, axis);
    }
    return y;
  };
  const auto shuffle = [&](Value y, const Shape& shape) {
    return reshape(transpose(reshape(y, {x.dim(0), 2, 2, 2, 2, width}), {0, 1, 3, 2, 4, 5}), shape);
  };
  const Value windows = shuffle(roll(layer_norm(x), shift), {x.dim(0) * 4, 4, width});
  const Value q = unsqueeze(linear(windows, width), 1);
  const Value mixed = squeeze(x.builder().add(ir::Attention{0.25, false}, {q, q, q}), 1);
  x = x + roll(shuffle(linear(mixed, width), x.shape()), 4 - shift);
  return x + linear(gelu(linear(layer_norm(x), 2 * width)), width);
}

}  // namespace stoker::testing
