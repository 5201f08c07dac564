#include "builder/builder.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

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

/// Counts the calls of `add` that are under way.
class Nested {
 public:
  explicit Nested(int& depth) : depth_(++depth) {}
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

/// Rules call `add` in turn. Past this depth they stop, so that no graph can exhaust the stack.
constexpr int kMaxDepth = 64;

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
  Origins origins;
  bool derives_conditions = true;
  int depth = 0;
  int slot_count = 0;

  /// What holds from some point on, until the end of the block that it is in.
  struct Knowledge {
    Conditions conditions;
    std::map<NodeId, Dim> measured;
    /// The symbols that control nodes define.
    std::set<int> late_symbols;
  };
  Knowledge known;
  /// What was known before each block that is still open.
  std::vector<Knowledge> outer;

  /// The elements that large results may still take. It keeps a small model from filling the memory
  /// with constants. What isn't folded now may be by the next rewrite, or is computed at each run.
  int64_t allowance = int64_t{1} << 24;

  static int64_t count_if_large(const Draft& draft) {
    constexpr int64_t kLarge = 1 << 14;
    const int64_t count = product(draft.type.shape).value();
    return count >= kLarge ? count : 0;
  }

  bool may_fold(const Draft& draft) const {
    return is_view(draft.op) || count_if_large(draft) <= allowance;
  }

  void account(const Draft& draft, Value folded) {
    constexpr int64_t kCopiesOfWeights = 16;
    if (folded && !is_view(draft.op)) allowance -= count_if_large(draft);
    if (depth == 1 && std::holds_alternative<Constant>(draft.op))
      allowance += kCopiesOfWeights * product(draft.type.shape).value();
  }

  void follow(const Op& control) {
    for (const int symbol : symbols_defined(control)) known.late_symbols.insert(symbol);
    if (std::holds_alternative<Repeat>(control)) outer.push_back(known);
    if (std::holds_alternative<End>(control)) {
      if (outer.empty()) fail("a block ends that never began");
      known = std::move(outer.back());
      outer.pop_back();
    }
  }

  bool is_checked_at_bind(const Condition& condition) const {
    const auto is_late = [&](int symbol) { return known.late_symbols.contains(symbol); };
    return outer.empty() && std::ranges::none_of(condition.left.symbols(), is_late) &&
           std::ranges::none_of(condition.right.symbols(), is_late);
  }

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
    if (!is_control(draft.op)) by_hash.emplace(key, id);
    return {draft.builder, id};
  }
};

const Node& Value::node() const { return builder_->state_->entries[id_].node; }

Builder::Builder() : state_(std::make_unique<State>()) {}

Builder::Builder(const Graph& source) : Builder() {
  state_->graph.symbols = source.symbols;
  state_->graph.origins = source.origins;
  for (const Condition& condition : source.conditions) {
    state_->known.conditions.add(condition, source.symbols);
  }
  state_->derives_conditions = false;
}

Builder::~Builder() = default;

Dim Builder::symbol(std::string name) {
  state_->graph.symbols.push_back(std::move(name));
  return Dim::symbol(symbol_count() - 1);
}

int Builder::symbol_count() const { return static_cast<int>(state_->graph.symbols.size()); }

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
  if (is_control(op)) state_->follow(op);
  if (is_control(op) || std::holds_alternative<Input>(op)) {
    return state_->keep(draft, false, std::nullopt);
  }
  // What the rules add in turn is covered by the first draft's conditions.
  if (state_->derives_conditions && state_->depth == 0) require_fit(draft);

  const Nested nested(state_->depth);
  const Shape& shape = draft.type.shape;
  if (is_static(shape) && product(shape) == 0 && !std::holds_alternative<Constant>(op)) {
    return constant(*this, Literal::from_integers(draft.type.element, evaluate(shape), {}));
  }
  if (const Value simpler = state_->depth < kMaxDepth ? simplified(draft) : Value()) return simpler;
  if (std::ranges::all_of(operands, [&](Value x) { return is_constant(x); }) && is_static(op)) {
    const Value folded = state_->may_fold(draft) ? fold(draft) : Value();
    state_->account(draft, folded);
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
  Conditions& conditions = state_->known.conditions;
  if (state_->is_checked_at_bind(condition)) {
    conditions.add(std::move(condition), state_->graph.symbols);
  } else if (conditions.learn(condition, state_->graph.symbols)) {
    add(Require{left, right, kind == Condition::Kind::equal, std::move(condition.reason)});
  }
}

Dim Builder::measure(Value scalar) {
  if (const auto given = dims(scalar)) {
    require(Condition::Kind::at_most, 0, given->at(0), "a size must not be negative");
    return given->at(0);
  }
  std::map<NodeId, Dim>& measured = state_->known.measured;
  if (!measured.contains(scalar.id())) {
    const Dim size = symbol(fmt::format("size{}", symbol_count()));
    add(Measure{*size.as_symbol()}, {scalar});
    measured[scalar.id()] = size;
  }
  return measured[scalar.id()];
}

bool Builder::is_late(const Dim& dim) const {
  return state_->known.late_symbols.contains(dim.as_symbol().value_or(-1));
}

int Builder::new_slot() { return state_->slot_count++; }

bool Builder::attempt(const std::function<bool()>& build) {
  State& state = *state_;
  const auto take_back = [&state, known = state.known, origins = state.origins,
                          depth = state.outer.size(), nodes = std::ssize(state.entries),
                          symbols = state.graph.symbols.size()] {
    state.known = known;
    state.origins = origins;
    state.outer.resize(depth);
    state.entries.resize(nodes);
    state.graph.symbols.resize(symbols);
    std::erase_if(state.by_hash, [&](const auto& entry) { return entry.second >= nodes; });
  };
  try {
    if (build()) return true;
  } catch (const Error&) {
    take_back();
    throw;
  }
  take_back();
  return false;
}

bool Builder::proves_at_most(const Dim& left, const Dim& right) const {
  return state_->known.conditions.prove_at_most(left, right);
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
  graph.conditions = state_->known.conditions.list();

  std::vector<bool> needed(state_->entries.size());
  for (const Port& port : graph.inputs) needed[port.node] = true;
  for (const Port& port : graph.outputs) needed[port.node] = true;
  for (size_t id = needed.size(); id-- > 0;) {
    if (is_control(state_->entries[id].node.op)) needed[id] = true;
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

  const auto values = state_->known.conditions.unify(static_cast<int>(graph.symbols.size()));
  return values ? substitute(graph, *values) : graph;
}

}  // namespace stoker::ir
