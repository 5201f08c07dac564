#include "import/onnx/control.h"
#include "import/onnx/slot.h"

namespace stoker::import::onnx {
namespace {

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
      const Value value = results[i].value();
      if (value.rank() != slots[i].rank()) throw RanksDiffer(condition, branch);
      slots[i].admit(value);
      slots[i].assign(value);
    }
    builder.add(ir::End{});
  }
  return std::nullopt;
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

}  // namespace stoker::import::onnx
