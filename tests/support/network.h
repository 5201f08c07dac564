#pragma once

#include <functional>
#include <random>

#include "builder/formulas.h"

namespace stoker::testing {

using ir::Combine;
using ir::Dim;
using ir::Function;
using ir::Shape;
using ir::Value;
using Extents = std::vector<int64_t>;

/// A graph under construction that knows how to draw its inputs. All draws are seeded.
class Network : public ir::Builder {
 public:
  /// An input of normally distributed values.
  Value normal(Shape shape, DataType type = DataType::float32);
  /// An input of whole numbers from `low` to `high`, both included.
  Value integers(Shape shape, DataType type, int64_t low, int64_t high);
  /// An input that repeats `values`.
  Value repeating(Shape shape, DataType type, std::vector<double> values);
  /// A constant of normally distributed values.
  Value weights(Extents shape, double deviation = 1, DataType type = DataType::float32);

  std::vector<ir::Literal> draw_inputs(const ir::Sizes& sizes);

 private:
  using Draw = std::function<double(int64_t index)>;
  struct Source {
    ir::Type type;
    Draw draw;
  };

  Value add_source(ir::Type type, Draw draw);

  std::vector<Source> sources_;
  std::mt19937 random_{1};
};

// Layers. Their weights keep values near unit size.

inline Value relu(Value x) { return map(Function::relu, {x}); }
inline Value silu(Value x) { return map(Function::silu, {x}); }
inline Value gelu(Value x) { return map(Function::gelu, {x}); }
inline Value sigmoid(Value x) { return map(Function::sigmoid, {x}); }
Value clip(Value x, double low, double high);
Value join(std::initializer_list<Value> parts, int axis);
Value softmax(Value x, int axis);

/// Adds a constant along the last axis.
Value biased(Value x);
Value linear(Value x, int64_t features);
Value layer_norm(Value x);
/// Attention within 2 x 2 windows of [N, 4, 4, C], which are first shifted, and a perceptron.
Value window_block(Value x, int64_t shift);

/// A window that is the same along each spatial axis.
struct Square {
  int64_t size = 1, stride = 1, dilation = 1, groups = 1, spread = 1;
  /// By default, what keeps the extent at stride 1.
  std::optional<int64_t> before, after;

  ir::Window window(int axes) const;
};

/// With a bias.
Value conv(Value x, int64_t channels, const Square& square = {});
Value depthwise(Value x, Square square);
Value pool(Combine combine, Value x, const Square& square);

}  // namespace stoker::testing
