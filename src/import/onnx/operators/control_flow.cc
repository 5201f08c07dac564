#include "import/capacity.h"
#include "import/onnx/control.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Variables if_node(const Node& n) {
  // The branch may outlive the node.
  return choose(n.builder(), extent_of(cast(n[0], DataType::boolean)),
                [&scope = n.scope(), &yes = n.graph("then_branch"), &no = n.graph("else_branch")](
                    bool taken) { return scope.lower_subgraph(taken ? yes : no, {}); });
}

/// A body's results from `first` on: the state, and then what is collected.
Trip as_trip(const Variables& results, size_t first, size_t state_count) {
  if (results.size() < first + state_count) fail("its body has too few outputs");
  Trip trip;
  for (size_t i = first; i < results.size(); ++i) {
    if (i < first + state_count) {
      trip.state.push_back(results[i]);
    } else {
      trip.outputs.push_back(results[i].value());
    }
  }
  return trip;
}

Variables loop_node(const Node& n) {
  const bool is_conditional = static_cast<bool>(n.optional(1));
  if (!n.optional(0) && !is_conditional)
    fail("it has no trip count or condition, so it never ends");
  Dim limit = n.optional(0) ? extent_of(maximum(n[0], 0.0)) : Dim(INT64_MAX);
  if (is_conditional) {
    // So many trips would never finish, and the product must not overflow.
    limit = ir::min(limit, kMaxElements) * extent_of(cast(n[1], DataType::boolean));
  }
  const auto body = [&](Value index, const Variables& state) {
    Variables arguments{index, scalar(n.builder(), DataType::boolean, 1)};
    arguments.insert(arguments.end(), state.begin(), state.end());
    const Variables results = n.scope().lower_subgraph(n.graph("body"), arguments);
    Trip trip = as_trip(results, 1, state.size());
    if (is_conditional) trip.proceeds = cast(results[0].value(), DataType::boolean);
    return trip;
  };
  return loop(n.builder(), limit, n.variables(2), body);
}

int64_t entry(const Node& n, std::string_view list, size_t index) {
  const Integers entries = n.integers(list);
  return index < entries.size() ? entries[index] : 0;
}

/// `inputs` are the state and then the tensors to scan.
Variables scan_once(const Node& n, const Variables& inputs) {
  const int64_t scanned_count = n.integer("num_scan_inputs");
  if (scanned_count < 1 || scanned_count > inputs.size()) fail("num_scan_inputs is out of range");
  const Variables initial(inputs.begin(), inputs.end() - scanned_count);
  Values scanned;
  for (size_t i = 0; i < scanned_count; ++i) {
    const Value given = inputs[initial.size() + i].value();
    const Value x = move_axis(given, checked_axis(entry(n, "scan_input_axes", i), given.rank()), 0);
    const bool reversed = entry(n, n.opset() < 9 ? "directions" : "scan_input_directions", i) != 0;
    scanned.push_back(reversed ? flip(x, 0) : x);
    require_equal(x, x.dim(0), scanned[0].dim(0), "the scanned axes must be equally long");
  }
  Variables results =
      loop(n.builder(), scanned[0].dim(0), initial, [&](Value index, Variables state) {
        for (const Value x : scanned) state.emplace_back(gather(x, index, 0));
        return as_trip(n.scope().lower_subgraph(n.graph("body"), state), 0, initial.size());
      });
  for (size_t i = 0; initial.size() + i < results.size(); ++i) {
    Value& y = results[initial.size() + i].tensor.value;
    if (entry(n, "scan_output_directions", i) != 0) y = flip(y, 0);
    y = move_axis(y, 0, checked_axis(entry(n, "scan_output_axes", i), y.rank()));
  }
  return results;
}

Variables scan(const Node& n) {
  if (n.opset() >= 9) return scan_once(n, n.variables(0));
  // Opset 8 has a batch axis on everything.
  if (n.optional(0)) fail("opset 8's sequence_lens is not supported; export with a later opset");
  return loop(n.builder(), n.at_least(1, 1).dim(0), {}, [&](Value index, const Variables&) {
    Variables inputs;
    for (int i = 1; i < n.input_count(); ++i) inputs.emplace_back(gather(n[i], index, 0));
    return as_trip(scan_once(n, inputs), 0, 0);
  });
}

constexpr Operator kOperators[] = {
    {"If", if_node},
    {"Loop", loop_node},
    {"Scan", scan},
};

}  // namespace

constexpr Family kControlFlow{"Control flow", kOperators};

}  // namespace stoker::import::onnx
