#include "ir/bind.h"

#include <algorithm>

#include "base/error.h"

namespace stoker::ir {
namespace {

/// Where a symbol got its value.
struct Source {
  const Port* port = nullptr;
  size_t axis = 0;
};

void bind_input(const Graph& graph, const Port& port, std::span<const int64_t> actual, Sizes& sizes,
                std::vector<Source>& sources) {
  const Shape& expected = graph[port.node].type.shape;
  const auto refuse = [&](std::string_view problem) {
    fail("input '{}' has shape {}, but the model takes {}: {}", port.name, text(to_shape(actual)),
         text(expected, graph.symbols), problem);
  };
  if (actual.size() != expected.size()) refuse(fmt::format("it needs {} axes", expected.size()));
  for (size_t axis = 0; axis < actual.size(); ++axis) {
    if (actual[axis] < 0) refuse(fmt::format("axis {} is negative", axis));
    const std::optional<int> symbol = expected[axis].as_symbol();
    if (!symbol) {
      if (expected[axis] == actual[axis]) continue;
      refuse(fmt::format("axis {} must be {}", axis, expected[axis].value()));
    } else if (const Source& source = sources[*symbol]; source.port == nullptr) {
      sizes[*symbol] = actual[axis];
      sources[*symbol] = {&port, axis};
    } else if (sizes[*symbol] != actual[axis]) {
      refuse(fmt::format("axis {} must be {}, like axis {} of input '{}'", axis, sizes[*symbol],
                         source.axis, source.port->name));
    }
  }
}

void check(const Graph& graph, const Condition& condition, const Sizes& sizes,
           std::span<const Source> sources) {
  if (holds(condition, sizes)) return;

  std::string causes;
  for (const int symbol : (condition.left - condition.right).symbols()) {
    const Source& source = sources[symbol];
    causes += fmt::format("{} axis {} of input '{}' is {}", causes.empty() ? " when" : " and",
                          source.axis, source.port->name, sizes[symbol]);
  }
  fail("the model cannot run{}: {}", causes, complaint(condition, sizes, graph.symbols));
}

}  // namespace

bool holds(const Condition& condition, const Sizes& sizes) {
  const int64_t left = condition.left.evaluate(sizes);
  const int64_t right = condition.right.evaluate(sizes);
  return condition.kind == Condition::Kind::equal ? left == right : left <= right;
}

std::string complaint(const Condition& condition, const Sizes& sizes,
                      std::span<const std::string> symbols) {
  const auto side = [&](const Dim& dim) {
    return dim.is_constant() ? dim.text()
                             : fmt::format("{} = {}", dim.text(symbols), dim.evaluate(sizes));
  };
  return fmt::format("{} ({} must {} {})", condition.reason, side(condition.left),
                     condition.kind == Condition::Kind::equal ? "equal" : "be at most",
                     side(condition.right));
}

Sizes bind_symbols(const Graph& graph, std::span<const std::vector<int64_t>> input_shapes) {
  if (input_shapes.size() != graph.inputs.size()) {
    fail("the model takes {} inputs, but got {}", graph.inputs.size(), input_shapes.size());
  }
  Sizes sizes(graph.symbols.size());
  std::vector<Source> sources(sizes.size());
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    bind_input(graph, graph.inputs[i], input_shapes[i], sizes, sources);
  }
  for (const Condition& condition : graph.conditions) check(graph, condition, sizes, sources);
  return sizes;
}

}  // namespace stoker::ir
