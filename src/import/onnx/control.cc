#include "import/onnx/control.h"

#include <algorithm>

#include "import/capacity.h"
#include "import/sizes.h"

namespace stoker::import::onnx {
namespace {

constexpr int64_t kMostUnrolled = 64;

/// A tensor on its way into or out of a block.
class Slot {
 public:
  Slot(ir::Builder& builder, const Variable& first)
      : builder_(&builder), number_(builder.new_slot()) {
    const Value value = tensor_of(first);
    type_ = {value.element(), first.tensor.narrow};
    shape_.assign(value.shape().begin(), value.shape().end());
  }

  int rank() const { return static_cast<int>(shape_.size()); }
  /// With no extent, the axis is as long as the tensor turns out to be.
  void set_extent(int axis, std::optional<Dim> extent) { shape_[axis] = std::move(extent); }

  /// Opens the axes on which `other` may differ. True if none had to be.
  bool admit(Value other) {
    if (other.element() != type_.storage) {
      fail("a value is {} one way and {} another", name_of(type_.storage),
           name_of(other.element()));
    }
    bool fits = true;
    for (int axis = 0; axis < rank(); ++axis) {
      if (!shape_[axis] || shape_[axis] == other.dim(axis)) continue;
      shape_[axis].reset();
      fits = false;
    }
    return fits;
  }

  void assign(Value value, bool appends = false) const {
    builder_->add(ir::Assign{number_, appends}, {value});
  }

  Variable recall() const {
    ir::Recall op{number_, type_.storage};
    for (int axis = 0; axis < rank(); ++axis) {
      if (!shape_[axis]) op.open.push_back(axis);
      op.shape.push_back(shape_[axis] ? *shape_[axis]
                                      : builder_->symbol(fmt::format("slot{}[{}]", number_, axis)));
    }
    return Typed{builder_->add(std::move(op)), type_.narrow};
  }

  static Value tensor_of(const Variable& variable) {
    if (variable.tensor.value) return variable.tensor.value;
    fail("a sequence or optional can pass only through a constant condition or trip count");
  }

 private:
  ir::Builder* builder_;
  int number_;
  ElementType type_{};
  std::vector<std::optional<Dim>> shape_;
};

Variables recall_all(const std::vector<Slot>& slots) {
  Variables values;
  for (const Slot& slot : slots) values.push_back(slot.recall());
  return values;
}

std::vector<Slot> assign_all(ir::Builder& builder, const Variables& values) {
  std::vector<Slot> slots;
  for (const Variable& value : values) slots.emplace_back(builder, value).assign(value.value());
  return slots;
}

/// One side of a branch could not be lowered.
struct Failure {
  bool taken;
  std::string message;
};

/// Nothing but a failure if either side throws.
std::optional<Failure> lower_both(ir::Builder& builder, const Dim& condition, const Branch& branch,
                                  std::vector<Slot>& slots) {
  for (const bool taken : {true, false}) {
    builder.add(ir::Repeat{taken ? condition : 1 - condition});
    Variables results;
    try {
      results = branch(taken);
    } catch (const Error& error) {
      return Failure{taken, error.what()};
    }
    if (taken) slots = assign_all(builder, results);
    if (results.size() != slots.size()) fail("its branches give different numbers of outputs");
    for (size_t i = 0; !taken && i < slots.size(); ++i) {
      const Value value = Slot::tensor_of(results[i]);
      if (value.rank() != slots[i].rank()) throw RanksDiffer(condition, branch);
      slots[i].admit(value);
      slots[i].assign(value);
    }
    builder.add(ir::End{});
  }
  return std::nullopt;
}

/// Nothing if the data decides when the loop ends.
std::optional<Variables> unrolled(ir::Builder& builder, int64_t limit, Variables state,
                                  const Body& body) {
  std::vector<Values> collected;
  for (int64_t index = 0; index < limit; ++index) {
    Trip trip = body(dim_value(builder, index), state);
    state = std::move(trip.state);
    collected.resize(trip.outputs.size());
    for (size_t i = 0; i < collected.size(); ++i) collected[i].push_back(trip.outputs[i]);
    const std::optional<Dim> proceeds = trip.proceeds ? known_dim(trip.proceeds) : Dim(1);
    if (proceeds == Dim(0)) break;
    if (proceeds != Dim(1)) return std::nullopt;
  }
  for (const Values& parts : collected) state.emplace_back(stack(parts, 0));
  return state;
}

/// The slots for a trip's outputs. An axis is open if it mentions `first_inner` or a later symbol.
std::vector<Slot> collect(ir::Builder& builder, const Values& outputs, int first_inner) {
  std::vector<Slot> slots;
  for (const Value output : outputs) {
    const Value row = unsqueeze(output, 0);
    Slot& slot = slots.emplace_back(builder, row);
    slot.assign(row, true);
    for (int axis = 0; axis < row.rank(); ++axis) {
      const std::vector<int> symbols = row.dim(axis).symbols();
      if (!symbols.empty() && symbols.back() >= first_inner) slot.set_extent(axis, std::nullopt);
    }
  }
  return slots;
}

/// The loop as a block, whose state has the trip's number first. Nothing if the state outgrows its
/// slots, which are then opened further.
std::optional<Variables> rolled(ir::Builder& builder, const Dim& limit, std::vector<Slot>& carried,
                                const Body& body) {
  const int first_inner = builder.symbol_count();
  builder.add(ir::Repeat{limit});
  const Variables before = recall_all(carried);
  Trip trip = body(before[0].value(), {before.begin() + 1, before.end()});
  trip.state.insert(trip.state.begin(), before[0].value() + 1.0);
  bool fits = true;
  for (size_t i = 0; i < carried.size(); ++i) {
    const Value next = Slot::tensor_of(trip.state[i]);
    if (next.rank() != carried[i].rank()) fail("its state changes its number of axes");
    fits &= carried[i].admit(next);
    carried[i].assign(next);
  }
  if (!fits) return std::nullopt;

  std::vector<Slot> collected = collect(builder, trip.outputs, first_inner);
  const Dim stops = trip.proceeds ? 1 - extent_of(trip.proceeds) : 0;
  if (stops != 0) builder.add(ir::Break{stops});
  builder.add(ir::End{});
  for (Slot& slot : collected) slot.set_extent(0, stops == 0 ? std::optional(limit) : std::nullopt);
  collected.insert(collected.begin(), carried.begin() + 1, carried.end());
  return recall_all(collected);
}

}  // namespace

Variables choose(ir::Builder& builder, const Dim& condition, const Branch& branch) {
  if (builder.proves_at_most(1, condition)) return branch(true);
  if (builder.proves_at_most(condition, 0)) return branch(false);
  std::vector<Slot> slots;
  std::optional<Failure> failure;
  builder.attempt([&] {
    failure = lower_both(builder, condition, branch, slots);
    return !failure;
  });
  if (!failure) return recall_all(slots);
  builder.require(ir::Condition::Kind::equal, condition, failure->taken ? 0 : 1,
                  fmt::format("a branch is taken that fails with \"{}\"", failure->message));
  return branch(!failure->taken);
}

Variables loop(ir::Builder& builder, const Dim& limit, const Variables& state, const Body& body) {
  std::optional<Variables> results;
  const bool has_sequence =
      std::ranges::any_of(state, [](const Variable& v) { return !v.tensor.value; });
  if (limit.is_constant() && limit.value() > 0 &&
      limit.value() <= (has_sequence ? kMaxPieces : kMostUnrolled)) {
    builder.attempt(
        [&] { return (results = unrolled(builder, limit.value(), state, body)).has_value(); });
  }
  if (results) return *results;

  Variables initial = state;
  initial.insert(initial.begin(), dim_value(builder, 0));
  std::vector<Slot> carried = assign_all(builder, initial);
  while (!results) {
    builder.attempt([&] { return (results = rolled(builder, limit, carried, body)).has_value(); });
  }
  return *results;
}

}  // namespace stoker::import::onnx
