#include "engine/profiles.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "ir/bind.h"

namespace stoker::engine {
namespace {

/// An executable stays near its best over about this ratio of volumes.
constexpr double kClassRatio = 6;
constexpr int kClassesEachWay = 2;

/// A symbol that no input mentions is 0, as it is at bind.
Pins open_symbols(const ir::Graph& graph) {
  Pins pins(graph.symbols.size(), 0);
  for (const ir::Port& input : graph.inputs) {
    for (const ir::Dim& dim : graph[input.node].type.shape) {
      if (const std::optional<int> symbol = dim.as_symbol()) pins[*symbol] = kOpen;
    }
  }
  return pins;
}

/// Sets the open symbols: to 1 on a leading axis, which is usually the batch, and elsewhere to
/// `extent`, or to the value that a condition demands.
ir::Sizes complete(const ir::Graph& graph, ir::Sizes sizes, int64_t extent) {
  const auto offer = [&](const ir::Dim& dim, int64_t value) {
    const std::optional<int> symbol = dim.as_symbol();
    if (symbol && sizes[*symbol] == kOpen) sizes[*symbol] = value;
  };
  for (const ir::Condition& condition : graph.conditions) {
    if (condition.kind != ir::Condition::Kind::equal) continue;
    if (condition.right.is_constant()) offer(condition.left, condition.right.value());
    if (condition.left.is_constant()) offer(condition.right, condition.left.value());
  }
  for (const ir::Port& input : graph.inputs) {
    const ir::Shape& shape = graph[input.node].type.shape;
    if (!shape.empty()) offer(shape[0], 1);
  }
  std::ranges::replace(sizes, kOpen, extent);
  return sizes;
}

/// Completes `sizes` with the first of some everyday extents that the model takes.
ir::Sizes guess_typical(const ir::Graph& graph, const ir::Sizes& sizes) {
  int64_t open_axes = 0;
  for (const ir::Port& input : graph.inputs) {
    const ir::Shape& shape = graph[input.node].type.shape;
    const auto is_open = [](const ir::Dim& dim) { return !dim.is_constant(); };
    if (shape.empty()) continue;
    open_axes =
        std::max<int64_t>(open_axes, std::count_if(shape.begin() + 1, shape.end(), is_open));
  }
  const int64_t usual = open_axes <= 1 ? 128 : open_axes == 2 ? 224 : 32;
  for (const int64_t extent : std::array<int64_t, 8>{usual, 256, 64, 32, 512, 16, 4, 1}) {
    if (ir::Sizes guess = complete(graph, sizes, extent); is_valid(graph, guess)) return guess;
  }
  return complete(graph, sizes, usual);
}

void check_order(const std::string& name, const ShapeRange& range) {
  const auto at_most = [](const Shape& a, const Shape& b) {
    return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return 0 <= x && x <= y; });
  };
  if (!at_most(range.min, range.opt) || !at_most(range.opt, range.max)) {
    fail("Input '{}' needs 0 <= min <= opt <= max on every axis, but has {}, {} and {}.", name,
         to_string(range.min), to_string(range.opt), to_string(range.max));
  }
}

/// The sizes a `fraction` of the way from `from` to `to` on a logarithmic scale. They keep the
/// power of two that divides both ends, since strided models need it.
ir::Sizes between(const ir::Sizes& from, const ir::Sizes& to, double fraction) {
  ir::Sizes sizes = from;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (from[i] == to[i]) continue;
    const int64_t start = std::max<int64_t>(from[i], 1);
    const int64_t end = std::max<int64_t>(to[i], 1);
    const double exact = start * std::pow(static_cast<double>(end) / start, fraction);
    int64_t step = start & -start;
    while (step > 1 && (step * 4 > exact && end % step != 0)) step /= 2;
    sizes[i] = fraction == 1 ? end : std::llround(exact / step) * step;
  }
  return sizes;
}

}  // namespace

void assign_symbols(const ir::Graph& graph, int input, const Shape& shape, Pins& values) {
  const std::string& name = graph.inputs[input].name;
  const ir::Shape& declared = graph[graph.inputs[input].node].type.shape;
  if (shape.size() != declared.size()) {
    fail("Input '{}' has the shape {}, so it can't be {}.", name, ir::text(declared, graph.symbols),
         to_string(shape));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<int> symbol = declared[axis].as_symbol();
    if (!symbol) {
      if (shape[axis] == declared[axis].value()) continue;
      fail("Input '{}' can't be {}: the model fixes axis {} at {}.", name, to_string(shape), axis,
           declared[axis].value());
    }
    if (shape[axis] == kOpen) continue;
    if (values[*symbol] != kOpen && values[*symbol] != shape[axis]) {
      fail("Input '{}' can't be {}: axis {} is '{}', which is {} elsewhere.", name,
           to_string(shape), axis, graph.symbols[*symbol], values[*symbol]);
    }
    values[*symbol] = shape[axis];
  }
}

SizeRange size_range(const ir::Graph& graph, const Profile& profile) {
  const Pins open = open_symbols(graph);
  SizeRange range{open, open, open, open};
  for (const auto& [name, shapes] : profile) {
    const int input = input_index(graph, name);
    assign_symbols(graph, input, shapes.opt, range.opt);
    assign_symbols(graph, input, shapes.min, range.min);
    assign_symbols(graph, input, shapes.max, range.max);
    check_order(name, shapes);
  }
  const bool is_complete = std::ranges::count(range.opt, kOpen) == 0;
  if (is_complete) ir::bind_symbols(graph, shapes_at(graph, graph.inputs, range.opt));
  range.opt = guess_typical(graph, range.opt);
  for (size_t i = 0; i < open.size(); ++i) {
    if (range.min[i] == range.max[i]) range.pins[i] = range.min[i];
    if (range.min[i] == kOpen) range.min[i] = range.max[i] = range.opt[i];
  }
  for (const ir::Node& node : graph.nodes) {
    for (const int symbol : ir::symbols_defined(node.op)) range.pins[symbol] = kOpen;
  }
  return range;
}

Pins common_pins(std::span<const SizeRange> ranges) {
  Pins pins = ranges.front().pins;
  for (const SizeRange& range : ranges) {
    for (size_t i = 0; i < pins.size(); ++i) {
      if (pins[i] != range.pins[i]) pins[i] = kOpen;
    }
  }
  return pins;
}

std::vector<ir::Sizes> size_classes(const ir::Graph& graph, const SizeRange& range) {
  std::vector<ir::Sizes> classes{range.opt};
  for (const ir::Sizes& end : {range.min, range.max}) {
    const double steps = std::round(distance(range.opt, end) / std::log(kClassRatio));
    const int count = std::min(static_cast<int>(steps), kClassesEachWay);
    for (int i = 1; i <= count; ++i) {
      ir::Sizes sizes = between(range.opt, end, static_cast<double>(i) / count);
      if (is_valid(graph, sizes)) classes.push_back(std::move(sizes));
    }
  }
  return classes;
}

double distance(const ir::Sizes& a, const ir::Sizes& b) {
  const auto scale = [](int64_t size) { return std::log(std::max<int64_t>(size, 1)); };
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::abs(scale(a[i]) - scale(b[i]));
  return sum;
}

std::vector<Shape> shapes_at(const ir::Graph& graph, std::span<const ir::Port> ports,
                             const ir::Sizes& sizes) {
  std::vector<Shape> shapes;
  for (const ir::Port& port : ports) {
    shapes.push_back(ir::evaluate(graph[port.node].type.shape, sizes));
  }
  return shapes;
}

std::optional<int> batch_symbol(const ir::Graph& graph) {
  if (graph.inputs.empty() || graph[graph.inputs[0].node].type.rank() == 0) return std::nullopt;
  const ir::Dim& batch = graph[graph.inputs[0].node].type.shape.front();
  const std::optional<int> symbol = batch.as_symbol();
  const auto mentions = [&](const ir::Dim& dim) {
    return std::ranges::count(dim.symbols(), symbol) > 0;
  };
  const auto is_batched = [&](const ir::Port& port) {
    const ir::Shape& shape = graph[port.node].type.shape;
    return !shape.empty() && shape.front() == batch && std::ranges::count_if(shape, mentions) == 1;
  };
  const bool all = std::ranges::all_of(graph.inputs, is_batched) &&
                   std::ranges::all_of(graph.outputs, is_batched);
  return all ? symbol : std::nullopt;
}

bool is_valid(const ir::Graph& graph, const ir::Sizes& sizes) {
  try {
    return std::ranges::all_of(graph.conditions, [&](const ir::Condition& condition) {
      return ir::holds(condition, sizes);
    });
  } catch (const Error&) {
    return false;
  }
}

}  // namespace stoker::engine
