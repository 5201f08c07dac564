#include "builder/builder.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/mix.h"
#include "builder/conditions.h"
#include "builder/formulas.h"
#include "builder/rebuild.h"
#include "builder/symbolic.h"
#include "ir/attributes.h"
#include "ir/shape_rules.h"
#include "reference/evaluate.h"

namespace stoker::ir {
namespace {

Value simplified(const Draft& draft) {
  return std::visit(
      [&](const auto& op) {
        if constexpr (requires { simplify(op, draft); }) return simplify(op, draft);
        return Value();
      },
      draft.op);
}

/// A value with these elements that reads no other, if one or two nodes can give it.
Value spelled_directly(const Draft& draft, const Elements& elements) {
  Shape values;
  for (const Fraction& element : elements) {
    if (element.denominator != 1) return {};
    values.push_back(element.numerator);
  }
  if (is_static(values)) {
    return constant(
        draft.builder,
        Literal::from_integers(draft.type.element, evaluate(draft.type.shape), evaluate(values)));
  }
  const bool is_direct = std::holds_alternative<DimValue>(draft.op) ||
                         std::holds_alternative<Cast>(draft.op) || is_view(draft.op);
  if (values.size() != 1 || is_direct) return {};
  return cast(reshape(dim_value(draft.builder, values[0]), draft.type.shape), draft.type.element);
}

/// Sets a flag until the end of the scope.
class Scoped {
 public:
  Scoped(bool& flag, bool value) : flag_(flag), saved_(std::exchange(flag, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { flag_ = saved_; }

 private:
  bool& flag_;
  bool saved_;
};

}  // namespace

struct Builder::State {
  struct Entry {
    Node node;
    bool is_constant;
    /// Kept only for values that aren't constant.
    std::optional<Elements> elements;
  };

  /// Ports, symbols and origins. The nodes and conditions join it in `finish`.
  Graph graph;
  std::deque<Entry> entries;
  std::unordered_multimap<size_t, NodeId> by_hash;
  Conditions conditions;
  Origins origins;
  bool derives_conditions = true;

  std::optional<Elements> elements_of(Value value) const {
    const Entry& entry = entries[value.id()];
    if (!entry.is_constant) return entry.elements;
    if (!is_followed(entry.node.type)) return std::nullopt;
    return ir::elements_of(*value.builder().literal(value));
  }

  std::optional<Elements> elements_of(const Draft& draft) const {
    if (!is_followed(draft.type)) return std::nullopt;
    std::vector<Elements> operands;
    for (const Value operand : draft.operands) {
      std::optional<Elements> elements = elements_of(operand);
      if (!elements) return std::nullopt;
      operands.push_back(*std::move(elements));
    }
    return evaluate_symbolic(draft, operands);
  }

  /// The node for a draft, which is new unless an equal one exists.
  Value keep(const Draft& draft, bool is_constant, std::optional<Elements> elements) {
    std::vector<NodeId> inputs;
    size_t key = hash(draft.op);
    for (const Value operand : draft.operands) {
      inputs.push_back(operand.id());
      key = mix(key, operand.id());
    }
    for (auto [match, end] = by_hash.equal_range(key); match != end; ++match) {
      const Node& node = entries[match->second].node;
      if (node.inputs == inputs && node.op == draft.op) return {draft.builder, match->second};
    }
    const auto id = static_cast<NodeId>(entries.size());
    Origins from = is_constant || inputs.empty() ? Origins() : origins;
    entries.push_back({{draft.op, std::move(inputs), draft.type, std::move(from)},
                       is_constant,
                       std::move(elements)});
    by_hash.emplace(key, id);
    return {draft.builder, id};
  }
};

const Node& Value::node() const { return builder_->state_->entries[id_].node; }

Builder::Builder() : state_(std::make_unique<State>()) {}

Builder::Builder(const Graph& source) : Builder() {
  state_->graph.symbols = source.symbols;
  state_->graph.origins = source.origins;
  for (const Condition& condition : source.conditions) {
    state_->conditions.add(condition, source.symbols);
  }
  state_->derives_conditions = false;
}

Builder::~Builder() = default;

Dim Builder::symbol(std::string name) {
  std::vector<std::string>& symbols = state_->graph.symbols;
  symbols.push_back(std::move(name));
  return Dim::symbol(static_cast<int>(symbols.size()) - 1);
}

Value Builder::input(std::string name, DataType type, Shape shape) {
  std::vector<Port>& inputs = state_->graph.inputs;
  const Value value = add(Input{static_cast<int>(inputs.size()), type, std::move(shape)});
  inputs.push_back({std::move(name), value.id()});
  return value;
}

void Builder::output(std::string name, Value value) {
  state_->graph.outputs.push_back({std::move(name), value.id()});
}

Value Builder::add(Op op, std::span<const Value> operands) {
  std::vector<const Type*> types;
  for (const Value operand : operands) {
    if (!operand) fail("an operand of {} is missing", name_of(op));
    types.push_back(&operand.node().type);
  }
  const Draft draft{*this, op, operands, infer_type(op, types, state_->graph.symbols)};
  if (std::holds_alternative<Input>(op)) return state_->keep(draft, false, std::nullopt);
  if (state_->derives_conditions) require_fit(draft);

  // What the rules below add is covered by the draft's conditions.
  const Scoped covered(state_->derives_conditions, false);
  const Shape& shape = draft.type.shape;
  if (is_static(shape) && product(shape) == 0 && !std::holds_alternative<Constant>(op)) {
    return constant(*this, Literal::from_integers(draft.type.element, evaluate(shape), {}));
  }
  if (const Value simpler = simplified(draft)) return simpler;
  if (std::ranges::all_of(operands, [&](Value x) { return is_constant(x); }) && is_static(op)) {
    const Value folded = fold(draft);
    return folded ? folded : state_->keep(draft, true, std::nullopt);
  }
  std::optional<Elements> elements = state_->elements_of(draft);
  if (const Value direct = elements ? spelled_directly(draft, *elements) : Value()) return direct;
  return state_->keep(draft, false, std::move(elements));
}

Value Builder::add(Op op, std::initializer_list<Value> operands) {
  return add(std::move(op), std::span(operands));
}

void Builder::begin_origin(Origin origin) {
  state_->origins = {static_cast<int>(state_->graph.origins.size())};
  state_->graph.origins.push_back(std::move(origin));
}

void Builder::set_origins(Origins origins) { state_->origins = std::move(origins); }

void Builder::require(Condition::Kind kind, const Dim& left, const Dim& right,
                      std::string_view reason) {
  if (proves_at_most(left, right) && (kind == Condition::Kind::at_most || left == right)) return;
  Condition condition{kind, left, right, std::string(reason)};
  // Whoever adds the node names it in an error that is thrown now.
  if (!state_->origins.empty() && !(left - right).is_constant()) {
    const Origin& origin = state_->graph.origins[state_->origins[0]];
    condition.reason += fmt::format(" at {} node '{}'", origin.op_type, origin.name);
  }
  state_->conditions.add(std::move(condition), state_->graph.symbols);
}

bool Builder::proves_at_most(const Dim& left, const Dim& right) const {
  return state_->conditions.prove_at_most(left, right);
}

bool Builder::is_constant(Value value) const { return state_->entries[value.id()].is_constant; }

std::optional<Literal> Builder::literal(Value value) {
  if (!is_constant(value)) return std::nullopt;
  std::map<NodeId, Literal> values;  // Of all that it needs, in the graph's order.
  for (std::vector<NodeId> pending = {value.id()}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    const std::vector<NodeId>& inputs = state_->entries[id].node.inputs;
    if (values.try_emplace(id).second) pending.insert(pending.end(), inputs.begin(), inputs.end());
  }
  for (auto& [id, result] : values) {
    const Node& node = state_->entries[id].node;
    std::vector<Literal> operands;
    for (const NodeId operand : node.inputs) operands.push_back(values[operand]);
    result = reference::evaluate(node.op, operands, node.type);
  }
  return values[value.id()];
}

std::optional<double> Builder::uniform(Value value) {
  const auto* source = under_views(value).as<Constant>();
  if (source == nullptr || source->value.bytes.size == 0) return std::nullopt;
  const std::span<const std::byte> bytes = source->value.bytes.span();
  const size_t size = size_of(value.element());
  if (std::memcmp(bytes.data(), bytes.data() + size, bytes.size() - size) != 0) return std::nullopt;
  double element = 0;
  convert(bytes.data(), value.element(), &element, DataType::float64, 1);
  return element;
}

std::optional<std::vector<Dim>> Builder::dims(Value value) {
  if (is_float(value.element())) return std::nullopt;
  if (is_constant(value)) return to_shape(literal(value)->integers());
  const std::optional<Elements>& elements = state_->entries[value.id()].elements;
  if (!elements) return std::nullopt;
  std::vector<Dim> values;
  for (const Fraction& element : *elements) values.push_back(element.numerator);
  return values;
}

Graph Builder::finish() {
  Graph graph = state_->graph;
  graph.conditions = state_->conditions.list();

  std::vector<bool> needed(state_->entries.size());
  for (const Port& port : graph.inputs) needed[port.node] = true;
  for (const Port& port : graph.outputs) needed[port.node] = true;
  for (size_t id = needed.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const NodeId operand : state_->entries[id].node.inputs) needed[operand] = true;
  }
  std::vector<NodeId> renumbered(needed.size());
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) continue;
    renumbered[id] = graph.size();
    graph.nodes.push_back(state_->entries[id].node);
    for (NodeId& operand : graph.nodes.back().inputs) operand = renumbered[operand];
  }
  for (Port& port : graph.inputs) port.node = renumbered[port.node];
  for (Port& port : graph.outputs) port.node = renumbered[port.node];

  const auto values = state_->conditions.unify(static_cast<int>(graph.symbols.size()));
  return values ? substitute(graph, *values) : graph;
}

}  // namespace stoker::ir
