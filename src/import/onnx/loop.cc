#include <algorithm>
#include <utility>

#include "import/capacity.h"
#include "import/onnx/control.h"
#include "import/onnx/slot.h"
#include "import/sizes.h"

namespace stoker::import::onnx {
namespace {

constexpr int64_t kMostUnrolled = 64;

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
    const Value next = trip.state[i].value();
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

Variables loop_of_tensors(ir::Builder& builder, const Dim& limit, Variables state,
                          const Body& body) {
  state.insert(state.begin(), dim_value(builder, 0));
  std::vector<Slot> carried = assign_all(builder, state);
  std::optional<Variables> results;
  while (!results) {
    builder.attempt([&] { return (results = rolled(builder, limit, carried, body)).has_value(); });
  }
  return *results;
}

/// Carries each sequence of a loop's state as two tensors. What its items are like is learnt from
/// the state that it is given, and whenever that is news, the loop has to be lowered again.
class SequenceCarrier {
 public:
  SequenceCarrier(ir::Builder& builder, const Variables& initial)
      : builder_(builder), initial_(initial), kinds_(initial.size()) {}

  bool has_learnt() { return std::exchange(has_learnt_, false); }

  Variables pack(const Variables& state) {
    Variables tensors;
    for (size_t i = 0; i < kinds_.size(); ++i) {
      if (!initial_[i].is_sequence()) {
        tensors.push_back(state[i]);
      } else if (const std::optional<OpenSequence> open = opened(state[i], kinds_[i])) {
        tensors.insert(tensors.end(), {open->elements, open->shapes});
      }
    }
    return tensors;
  }

  /// What follows the state in `tensors` stays as it is.
  Variables unpack(const Variables& tensors) const {
    Variables state;
    auto next = tensors.begin();
    for (size_t i = 0; i < kinds_.size(); ++i) {
      if (kinds_[i]) {
        state.emplace_back(OpenSequence{next[0].value(), next[1].value(), kinds_[i]->extents});
        next += 2;
      } else {
        state.push_back(initial_[i].is_sequence() ? initial_[i] : *next++);
      }
    }
    state.insert(state.end(), next, tensors.end());
    return state;
  }

 private:
  struct Kind {
    DataType type;
    OpenSequence::Extents extents;
  };

  /// Nothing for a sequence that has always been empty.
  std::optional<OpenSequence> opened(const Variable& variable, std::optional<Kind>& kind) {
    if (!variable.is_sequence()) fail("its state turns from a sequence into a tensor");
    std::optional<OpenSequence> all;
    if (kind) all = OpenSequence::empty(builder_, kind->type, kind->extents);
    const auto append = [&](const OpenSequence& part) {
      all = all ? all->followed_by(part) : part;
    };
    if (variable.open) append(*variable.open);
    for (const Value item : variable.sequence.value_or(Values())) append(OpenSequence::of(item));
    if (all && (!kind || kind->extents != all->extents)) {
      kind = {all->elements.element(), all->extents};
      has_learnt_ = true;
    }
    return all;
  }

  ir::Builder& builder_;
  const Variables& initial_;
  std::vector<std::optional<Kind>> kinds_;
  bool has_learnt_ = false;
};

/// Nothing if the carrier learnt something on the way.
std::optional<Variables> loop_with(SequenceCarrier& carrier, ir::Builder& builder, const Dim& limit,
                                   const Variables& state, const Body& body) {
  const Variables packed = carrier.pack(state);
  carrier.has_learnt();
  bool is_stale = false;
  const Variables results =
      loop_of_tensors(builder, limit, packed, [&](Value index, const Variables& before) {
        if (is_stale) return Trip{before};
        Trip trip = body(index, carrier.unpack(before));
        trip.state = carrier.pack(trip.state);
        is_stale = carrier.has_learnt();
        return is_stale ? Trip{before} : trip;
      });
  return is_stale ? std::nullopt : std::optional(carrier.unpack(results));
}

}  // namespace

Variables loop(ir::Builder& builder, const Dim& limit, const Variables& state, const Body& body) {
  std::optional<Variables> results;
  const bool has_sequence = std::ranges::any_of(state, &Variable::is_sequence);
  if (limit.is_constant() && limit.value() > 0 &&
      limit.value() <= (has_sequence ? kMaxPieces : kMostUnrolled)) {
    builder.attempt(
        [&] { return (results = unrolled(builder, limit.value(), state, body)).has_value(); });
  }
  for (SequenceCarrier carrier(builder, state); !results;) {
    builder.attempt(
        [&] { return (results = loop_with(carrier, builder, limit, state, body)).has_value(); });
  }
  return *results;
}

}  // namespace stoker::import::onnx
