#include <algorithm>
#include <cctype>

#include "import/indexing.h"
#include "import/onnx/control.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

/// An activation that a recurrent operator may name, with the defaults of the parameters it takes.
struct Activation {
  std::string_view name;
  Value (*formula)(Value x, double alpha, double beta);
  std::optional<double> alpha, beta;
};

constexpr Activation kKnown[] = {
    {"relu", [](Value x, double, double) { return apply(Function::relu, x); }},
    {"tanh", [](Value x, double, double) { return apply(Function::tanh, x); }},
    {"sigmoid", [](Value x, double, double) { return apply(Function::sigmoid, x); }},
    {"affine", [](Value x, double a, double b) { return x * a + b; }, 1, 0},
    {"leakyrelu", [](Value x, double a, double) { return leaky_relu(x, a); }, 0.01},
    {"thresholdedrelu", [](Value x, double a, double) { return where(x > a, x, 0.0); }, 1},
    {"scaledtanh", [](Value x, double a, double b) { return apply(Function::tanh, x * b) * a; }, 1,
     1},
    {"hardsigmoid", hard_sigmoid, 0.2, 0.5},
    {"elu", [](Value x, double a, double) { return elu(x, a); }, 1},
    {"softsign", [](Value x, double, double) { return softsign(x); }},
    {"softplus", [](Value x, double, double) { return softplus(x); }},
};

bool is_named(const Activation& activation, std::string_view name) {
  return std::ranges::equal(name, activation.name,
                            [](unsigned char a, char b) { return std::tolower(a) == b; });
}

/// The listed parameters go, in order, to the activations that take them.
std::vector<Activation> activations_of(const Node& n, const Names& names) {
  const std::vector<double> alphas = n.reals("activation_alpha"),
                            betas = n.reals("activation_beta");
  auto alpha = alphas.begin(), beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string_view name : names) {
    const auto* known = std::ranges::find_if(
        kKnown, [&](const Activation& activation) { return is_named(activation, name); });
    if (known == std::end(kKnown)) fail("the activation '{}' is unknown", name);
    Activation& activation = activations.emplace_back(*known);
    if (activation.alpha && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.beta && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

/// One direction's weights.
struct Cell {
  const Node& node;
  int direction;
  std::span<const Activation> activations;
  Value weights, bias;

  Dim width() const { return weights.dim(1); }
  Values gates(Value all, int count) const { return split(all, -1, Shape(count, width())); }
  /// The state's share of `count` gates from `first` on.
  Value recur(Value hidden, int first, int count) const {
    const auto rows = [&](Value x) { return slice(x, 0, width() * first, width() * count); };
    return matmul(hidden, swap_last(rows(weights))) + rows(bias);
  }
  Value activate(int index, Value x, bool clips = true) const {
    if (clips && node.has("clip")) x = clamp(x, -node.real("clip"), node.real("clip"));
    const Activation& activation = activations[index];
    return activation.formula(x, activation.alpha.value_or(0), activation.beta.value_or(0));
  }
};

// Each gives the next state from the last and from the input's share of the gates.

Values rnn_step(const Cell& cell, Value input, const Values& state) {
  return {cell.activate(0, input + cell.recur(state[0], 0, 1))};
}

Values gru_step(const Cell& cell, Value input, const Values& state) {
  const Value hidden = state[0];
  const Values given = cell.gates(input, 3), own = cell.gates(cell.recur(hidden, 0, 2), 2);
  const Value update = cell.activate(0, given[0] + own[0]);
  const Value reset = cell.activate(0, given[1] + own[1]);
  const Value past = cell.node.flag("linear_before_reset") ? reset * cell.recur(hidden, 2, 1)
                                                           : cell.recur(reset * hidden, 2, 1);
  return {(1.0 - update) * cell.activate(1, given[2] + past) + update * hidden};
}

Values lstm_step(const Cell& cell, Value input, const Values& state) {
  const Values sums = cell.gates(input + cell.recur(state[0], 0, 4), 4);
  const auto gate = [&](int index, Value memory) {
    if (!cell.node.optional(7)) return cell.activate(0, sums[index]);
    const Value peephole = cell.gates(pick(cell.node[7], 0, cell.direction), 3)[index];
    return cell.activate(0, sums[index] + peephole * memory);
  };
  const Value admit = gate(0, state[1]);
  const Value keep = cell.node.flag("input_forget") ? 1.0 - admit : gate(2, state[1]);
  const Value memory = keep * state[1] + admit * cell.activate(1, sums[3]);
  return {gate(1, memory) * cell.activate(2, memory, false), memory};
}

struct Kind {
  Values (*step)(const Cell&, Value, const Values&);
  int state_count;
  Names default_activations;
};

/// The primitive that does what the node asks of this cell, if there is one. A few steps are better
/// spelled out, where they fuse with what is around them.
std::optional<ir::Recurrence> as_primitive(const Kind& kind, const Cell& cell, Value inputs) {
  constexpr int64_t kFewSteps = 2;
  const Node& n = cell.node;
  const bool is_lstm = kind.step == lstm_step && !n.optional(7) && !n.flag("input_forget");
  const bool is_gru = kind.step == gru_step && n.flag("linear_before_reset");
  const Names& defaults = kind.default_activations;
  if ((!is_lstm && !is_gru) || n.has("clip") || inputs.element() != DataType::float32 ||
      !std::ranges::equal(cell.activations.first(defaults.size()), defaults, is_named) ||
      !n.builder().is_constant(cell.weights) || cell.width() == 0 ||
      cell.width().value() > ir::Recurrence::kWidest || Dim(kFewSteps).is_at_least(inputs.dim(0))) {
    return std::nullopt;
  }
  return ir::Recurrence{is_lstm};
}

/// Rows go on past their lengths, and what they compute there is dropped.
Variables run_primitive(const ir::Recurrence& op, const Cell& cell, Value inputs,
                        const Values& initial, Value lengths) {
  ir::Builder& builder = inputs.builder();
  const Dim& steps = inputs.dim(0);
  const Dim width = cell.width();
  const Value first = stack(initial, 1);
  const Value weights = reshape(cell.weights, {op.gates(), width, width});
  const Value states = builder.add(op, {reshape(inputs, {steps, inputs.dim(1), op.gates(), width}),
                                        constant(builder, *builder.literal(weights)),
                                        reshape(cell.bias, {op.gates(), width}), first});
  const Value history =
      steps.is_at_least(1) && !lengths ? states : concat(Values{unsqueeze(first, 0), states}, 0);
  Value last = slice(history, 0, history.dim(0) - 1, 1);
  Value series = pick(states, 2, 0);
  if (lengths) {
    const Value ends =
        apply(Function::min, apply(Function::relu, lengths), dim_value(builder, steps));
    last = take_along(history, broadcast(unsqueeze(ends, 3), last.shape()), 0);
    series = where(coordinate(series, 0) < lengths, series, 0.0);
  }
  Variables results;
  for (int i = 0; i < op.states(); ++i) results.emplace_back(pick(squeeze(last, 0), 1, i));
  results.emplace_back(series);
  return results;
}

Variables run_loop(const Kind& kind, const Cell& cell, Value inputs, const Values& initial,
                   Value lengths) {
  ir::Builder& builder = inputs.builder();
  const Variables first(initial.begin(), initial.end());
  return loop(builder, inputs.dim(0), first, [&](Value time, const Variables& given) {
    Values state;
    for (const Variable& part : given) state.push_back(part.value());
    const Values next = kind.step(cell, gather(inputs, time, 0), state);
    const Value is_live =
        lengths ? time < squeeze(lengths, 0) : scalar(builder, DataType::boolean, 1);
    Trip trip{.outputs = {where(is_live, next[0], 0.0)}};
    for (size_t i = 0; i < next.size(); ++i)
      trip.state.emplace_back(select(is_live, next[i], state[i]));
    return trip;
  });
}

/// The last states and then every hidden state, of one direction over `x` [time, batch, features].
Variables run_direction(const Kind& kind, Cell cell, Value x, bool backwards) {
  const Node& n = cell.node;
  const Value lengths = n.optional(4) ? along(as_index(n[4]), 1, 3) : Value();
  const auto in_order = [&](Value series) {
    if (!backwards) return series;
    return lengths ? reverse_prefixes(series, 0, lengths) : flip(series, 0);
  };
  cell.weights = pick(n.ranked(2, 3), 0, cell.direction);
  const Dim rows = cell.weights.dim(0);
  const Values biases =
      split(n.optional(3) ? pick(n.ranked(3, 2), 0, cell.direction) : filled(x, 0, {rows * 2}), 0,
            {rows, rows});
  cell.bias = biases[1];
  const Value inputs =
      in_order(matmul(x, swap_last(pick(n.ranked(1, 3), 0, cell.direction))) + biases[0]);

  Values initial;
  for (int i = 0; i < kind.state_count; ++i) {
    const Value first = n.optional(5 + i) ? pick(n[5 + i], n.flag("layout") ? 1 : 0, cell.direction)
                                          : scalar_like(x, 0);
    initial.emplace_back(broadcast(first, {x.dim(1), cell.width()}));
  }
  const std::optional<ir::Recurrence> op = as_primitive(kind, cell, inputs);
  Variables results = op ? run_primitive(*op, cell, inputs, initial, lengths)
                         : run_loop(kind, cell, inputs, initial, lengths);
  results.back() = in_order(results.back().value());
  return results;
}

Variables recurrent(const Node& n, const Kind& kind) {
  const std::string_view direction = n.choice("direction", {"forward", "reverse", "bidirectional"});
  const int count = direction == "bidirectional" ? 2 : 1;
  const size_t per_cell = kind.default_activations.size();
  const std::vector<Activation> activations =
      activations_of(n, n.has("activations") ? n.texts("activations") : kind.default_activations);
  if (activations.size() < per_cell) fail("it needs {} activations", per_cell);

  const bool batch_first = n.flag("layout");
  const Value x = batch_first ? move_axis(n.ranked(0, 3), 0, 1) : n.ranked(0, 3);
  std::vector<Values> parts(kind.state_count + 1);
  for (int i = 0; i < count; ++i) {
    const size_t first = activations.size() >= 2 * per_cell ? i * per_cell : 0;
    const Cell cell{n, i, std::span(activations).subspan(first)};
    const Variables results = run_direction(kind, cell, x, i == 1 || direction == "reverse");
    for (size_t j = 0; j < parts.size(); ++j) parts[j].push_back(results[j].value());
  }
  const Value series = stack(parts.back(), 1);
  Variables outputs{batch_first ? move_axis(series, 2, 0) : series};
  for (int j = 0; j < kind.state_count; ++j)
    outputs.emplace_back(stack(parts[j], batch_first ? 1 : 0));
  return outputs;
}

constexpr Operator kOperators[] = {
    {"GRU", [](const Node& n) { return recurrent(n, {gru_step, 1, {"Sigmoid", "Tanh"}}); }, kWiden},
    {"LSTM",
     [](const Node& n) { return recurrent(n, {lstm_step, 2, {"Sigmoid", "Tanh", "Tanh"}}); },
     kWiden},
    {"RNN", [](const Node& n) { return recurrent(n, {rnn_step, 1, {"Tanh"}}); }, kWiden},
};

}  // namespace

constexpr Family kRecurrent{"Recurrent networks", kOperators};

}  // namespace stoker::import::onnx
