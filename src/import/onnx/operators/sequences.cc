#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

const std::optional<OpenSequence>& open_of(const Node& n) { return n.variable(0).open; }

Values sequence_of(const Node& n) {
  if (!n.variable(0).sequence) fail("its first input must be a sequence of fixed length");
  return *n.variable(0).sequence;
}

Variables as_result(Values sequence) { return {Variable(std::move(sequence))}; }

/// The place that input `index` names, which may be `last` at most and is that by default.
int64_t place_of(const Node& n, int index, int64_t last) {
  const auto given = n.optional(index) ? constant_integers(only_element(n[index])) : Integers{last};
  if (!given) fail("a position in a sequence must be a constant");
  const int64_t length = std::ssize(sequence_of(n));
  const int64_t place = given->front() < 0 ? given->front() + length : given->front();
  if (place < 0 || place > last) fail("there is no position {} among {}", given->front(), length);
  return place;
}

Value sequence_at(const Node& n) {
  if (open_of(n)) return open_of(n)->at(only_element(n[1]));
  const Values sequence = sequence_of(n);
  if (constant_integers(n[1]) || sequence.empty())
    return sequence[place_of(n, 1, std::ssize(sequence) - 1)];
  OpenSequence all = OpenSequence::of(sequence[0]);
  for (const Value item : std::span(sequence).subspan(1))
    all = all.followed_by(OpenSequence::of(item));
  return all.at(only_element(n[1]));
}

Variables sequence_insert(const Node& n) {
  if (open_of(n) && !n.optional(2))
    return {Variable(open_of(n)->followed_by(OpenSequence::of(n[1])))};
  Values sequence = sequence_of(n);
  sequence.insert(sequence.begin() + place_of(n, 2, std::ssize(sequence)), n[1]);
  return as_result(sequence);
}

Variables sequence_erase(const Node& n) {
  Values sequence = sequence_of(n);
  sequence.erase(sequence.begin() + place_of(n, 1, std::ssize(sequence) - 1));
  return as_result(sequence);
}

Variables split_to_open_sequence(const Node& n, int axis) {
  const Value x = n[0];
  Value lengths = n.optional(1) ? as_index(n[1]) : dim_value(n.builder(), 1);
  if (lengths.rank() == 0 && known_dim(lengths) == Dim(1))
    lengths = broadcast(lengths, {x.dim(axis)});
  if (lengths.rank() == 0) {
    const Dim count = extent_of((lengths + (x.dim(axis) - 1)) / lengths);
    lengths = minimum(-iota(n.builder(), count) * lengths + x.dim(axis), lengths);
  }
  const OpenSequence parts = OpenSequence::split(x, axis, flatten(lengths));
  return {Variable(n.optional(1) || n.flag("keepdims", true) ? parts : parts.squeezed(axis))};
}

Variables split_to_sequence(const Node& n) {
  const Value x = n[0];
  const int axis = n.axis(x.rank(), 0);
  const bool is_listed = n.optional(1) && n[1].rank() > 0;
  const bool has_fixed_length =
      is_listed ? count_of(n[1]).is_constant()
                : x.dim(axis).is_constant() && (!n.optional(1) || constant_integers(n[1]));
  if (!has_fixed_length) return split_to_open_sequence(n, axis);
  if (!n.optional(1) && !n.flag("keepdims", true)) return as_result(unstack(x, axis));
  if (is_listed) return as_result(split(x, axis, extents_of(unstack(flatten(n[1]), 0))));
  const Dim length = n.optional(1) ? extent_of(n[1]) : 1;
  const int64_t count = fixed(ceil_div(x.dim(axis), length), "the length of a sequence");
  return as_result(split(x, axis, chunks(x.dim(axis), length, count)));
}

Value sequence_length(const Node& n) {
  return dim_value(n.builder(), open_of(n) ? open_of(n)->length() : std::ssize(sequence_of(n)));
}

Value concat_from_sequence(const Node& n) {
  if (const auto& open = open_of(n)) {
    const int axis = n.axis(open->rank() + (n.flag("new_axis") ? 1 : 0));
    return (n.flag("new_axis") ? open->unsqueezed(axis) : *open).concatenated(axis);
  }
  const Values sequence = sequence_of(n);
  if (sequence.empty()) fail("the sequence is empty");
  return n.flag("new_axis") ? stack(sequence, n.axis(sequence[0].rank() + 1))
                            : concat(sequence, n.axis(sequence[0].rank()));
}

Variables sequence_map(const Node& n) {
  const GraphProto& body = n.graph("body");
  Variables results(body.outputs.size(), Variable(Values()));
  const size_t length = sequence_of(n).size();
  for (size_t place = 0; place < length; ++place) {
    Variables arguments = n.variables(0);
    for (Variable& argument : arguments) {
      if (!argument.sequence) continue;
      if (argument.sequence->size() != length) fail("its sequences differ in length");
      argument = Variable((*argument.sequence)[place]);
    }
    const Variables mapped = n.scope().lower_subgraph(body, arguments);
    for (size_t i = 0; i < mapped.size(); ++i) results[i].sequence->push_back(mapped[i].value());
  }
  return results;
}

Variables optional_get_element(const Node& n) {
  if (!n.variable(0)) fail("the optional is empty");
  return {n.variable(0)};
}

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", [](const Node& n) { return Variables{n.variable(0)}; }},
    {"OptionalGetElement", optional_get_element},
    {"OptionalHasElement",
     [](const Node& n) { return scalar(n.builder(), DataType::boolean, n.variable(0) ? 1 : 0); }},
    {"SequenceAt", sequence_at},
    {"SequenceConstruct", [](const Node& n) { return as_result(n.inputs()); }},
    {"SequenceEmpty", [](const Node& /*n*/) { return as_result({}); }},
    {"SequenceErase", sequence_erase},
    {"SequenceInsert", sequence_insert},
    {"SequenceLength", sequence_length},
    {"SequenceMap", sequence_map},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

constexpr Family kSequences{"Sequences and optionals", kOperators};

}  // namespace stoker::import::onnx
