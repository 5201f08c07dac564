// Interval analysis of the integers from which a graph measures sizes.

#include "engine/bounds.h"

#include <array>
#include <cmath>

#include "stoker/error.h"

namespace stoker::engine {
namespace {

/// Stands in for a symbol that has no bound, so that a minimum around it still gives one.
constexpr double kHuge = 0x1p40;
/// An extent beyond this comes from such a symbol.
constexpr double kLargestBound = 0x1p31;

struct Interval {
  double low = -INFINITY, high = INFINITY;

  static Interval of(std::span<const double> values) {
    if (values.empty()) return {0, 0};
    return {std::ranges::min(values), std::ranges::max(values)};
  }
};

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval product(Interval a, Interval b) {
  return Interval::of(std::array{a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
}

Interval range_of(DataType type) {
  return visit_type(type, []<class T>(T) -> Interval {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_integral_v<T>) {
      return {static_cast<double>(Limits::min()), static_cast<double>(Limits::max())};
    }
    return {};
  });
}

class Analysis {
 public:
  Analysis(const ir::Graph& graph, const std::vector<bool>& is_late, const ir::Sizes& sizes)
      : graph_(graph), is_late_(is_late), sizes_(sizes) {
    for (size_t i = 0; i < sizes_.size(); ++i) {
      if (is_late[i]) sizes_[i] = static_cast<int64_t>(kHuge);
    }
    for (const ir::Node& node : graph.nodes) {
      if (const auto* const measure = node.as<ir::Measure>()) {
        sizes_[measure->symbol] =
            static_cast<int64_t>(std::clamp(operand(node, 0).high, 0.0, kHuge));
      }
      // A value that may leave its type's range may have wrapped to anything in it.
      const Interval all = range_of(node.type.element);
      const Interval found = is_float(node.type.element) ? all : infer(node);
      values_.push_back(all.low <= found.low && found.high <= all.high ? found : all);
    }
  }

  /// Extents rise or fall with each symbol, so their extremes lie where each is 0 or its bound.
  Interval interval(const ir::Dim& dim) const {
    constexpr size_t kMostSymbols = 8;
    std::vector<int> late = dim.symbols();
    std::erase_if(late, [&](int symbol) { return !is_late_[symbol]; });
    if (late.size() > kMostSymbols) return {};
    std::vector<double> corners;
    ir::Sizes sizes = sizes_;
    for (unsigned corner = 0; corner < 1U << late.size(); ++corner) {
      for (size_t i = 0; i < late.size(); ++i) sizes[late[i]] = (corner >> i & 1) * sizes_[late[i]];
      try {
        corners.push_back(static_cast<double>(dim.evaluate(sizes)));
      } catch (const Error&) {
        return {};
      }
    }
    return Interval::of(corners);
  }

 private:
  Interval operand(const ir::Node& node, int index) const { return values_[node.inputs[index]]; }

  Interval infer(const ir::Node& node) const {
    if (const auto* const constant = node.as<ir::Constant>())
      return Interval::of(constant->value.floats());
    if (const auto* const value = node.as<ir::DimValue>()) return interval(value->value);
    if (const auto* const iota = node.as<ir::Iota>()) return {0, interval(iota->length).high};
    if (const auto* const map = node.as<ir::Map>()) return infer_map(map->function, node);
    if (const auto* const reduce = node.as<ir::Reduce>();
        reduce && reduce->combine == ir::Combine::sum) {
      ir::Dim terms = 1;
      for (const int axis : reduce->axes) terms = terms * graph_[node.inputs[0]].type.shape[axis];
      return product(operand(node, 0), {0, std::min(interval(terms).high, kHuge)});
    }
    if (node.type.element == DataType::boolean) return {0, 1};
    const bool keeps_values = ir::is_view(node.op) || node.as<ir::Cast>() || node.as<ir::Gather>();
    return keeps_values ? operand(node, 0) : Interval{};
  }

  Interval infer_map(ir::Function function, const ir::Node& node) const {
    const Interval a = operand(node, 0);
    const Interval b = node.inputs.size() > 1 ? operand(node, 1) : Interval{0, 0};
    switch (function) {
      case ir::Function::add: return {a.low + b.low, a.high + b.high};
      case ir::Function::sub: return {a.low - b.high, a.high - b.low};
      case ir::Function::mul: return product(a, b);
      case ir::Function::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
      case ir::Function::relu:
      case ir::Function::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
      case ir::Function::select: return hull(a, b);
      default: return {};
    }
  }

  const ir::Graph& graph_;
  const std::vector<bool>& is_late_;
  /// With each late symbol at its bound.
  ir::Sizes sizes_;
  std::vector<Interval> values_;
};

}  // namespace

std::vector<Shape> output_bounds(const ir::Graph& graph, const std::vector<bool>& is_late,
                                 const ir::Sizes& sizes) {
  const Analysis analysis(graph, is_late, sizes);
  std::vector<Shape> bounds;
  for (const ir::Port& output : graph.outputs) {
    Shape& shape = bounds.emplace_back();
    for (const ir::Dim& dim : graph[output.node].type.shape) {
      const double high = analysis.interval(dim).high;
      shape.push_back(high > kLargestBound ? kOpen : static_cast<int64_t>(high));
    }
  }
  return bounds;
}

}  // namespace stoker::engine
