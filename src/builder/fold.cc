// Which constant nodes are worth computing now.

#include <algorithm>
#include <cstring>

#include "base/overloaded.h"
#include "builder/draft.h"
#include "builder/formulas.h"
#include "ir/axes.h"
#include "reference/evaluate.h"

namespace stoker::ir {
namespace {

constexpr int64_t kFewElements = 64;
constexpr double kLargestCopiedView = 1024;
/// A result may have this many elements even if its operands have fewer.
constexpr double kLargestGrownResult = 1 << 22;
constexpr double kMostOperations = 1 << 28;

double count_of(const Shape& shape) { return static_cast<double>(product(shape).value()); }

/// How many operations go into one element of the result.
double depth_of(const Draft& draft) {
  const auto operand = [&](int index) { return draft.operands[index].shape(); };
  return std::visit(
      Overloaded{
          [&](const MatMul& /*op*/) { return count_of({operand(0).back()}); },
          [&](const Conv& /*op*/) { return count_of(operand(1)) / count_of({operand(1)[0]}); },
          [&](const Pool& op) { return count_of(to_shape(op.window.size)); },
          [&](const Attention& /*op*/) { return count_of({operand(1)[2], operand(1)[3]}); },
          [](const auto& /*op*/) { return 0.0; }},
      draft.op);
}

/// Whether a Reshape joins axes of a view of a constant. Strides may not express that, and then
/// every run would make the copy.
bool would_copy_constant(const Draft& draft) {
  const Value view = draft.operands[0];
  const Value source = under_views(view);
  return std::holds_alternative<Reshape>(draft.op) && source.as<Constant>() != nullptr &&
         view.as<Broadcast>() == nullptr && count_of(view.shape()) <= count_of(source.shape()) &&
         std::ranges::any_of(group_axes(view.shape(), draft.type.shape),
                             [](const AxisGroup& group) { return group.from.size() > 1; });
}

bool is_worth_folding(const Draft& draft) {
  const double count = count_of(draft.type.shape);
  if (is_view(draft.op)) {
    if (draft.operands[0].as<Constant>() == nullptr) return would_copy_constant(draft);
    return std::holds_alternative<Reshape>(draft.op) ||
           (!std::holds_alternative<Broadcast>(draft.op) && count <= kLargestCopiedView);
  }
  double stored = 0;
  double largest = count;
  for (const Value operand : draft.operands) {
    const Value source = under_views(operand);
    if (source.as<Constant>() == nullptr) return false;
    stored += count_of(source.shape());
    largest = std::max(largest, count_of(operand.shape()));
  }
  return largest <= std::max(stored, kLargestGrownResult) &&
         count * depth_of(draft) <= kMostOperations;
}

/// Whether every position along `axis` has the same elements.
bool repeats_along(const Literal& literal, int axis) {
  const std::span<const std::byte> bytes = literal.bytes.span();
  const size_t block =
      bytes.size() / product(to_shape(std::span(literal.shape).first(axis))).value();
  const size_t step = block / literal.shape[axis];
  for (size_t at = 0; at < bytes.size(); at += block) {
    if (std::memcmp(&bytes[at], &bytes[at] + step, block - step) != 0) return false;
  }
  return true;
}

/// Masks and indices are often the same for the whole batch. A Broadcast says so, and keeps what is
/// computed from them small.
Value without_repeats(Builder& builder, Literal literal) {
  const Shape shape = to_shape(literal.shape);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!repeats_along(literal, axis)) continue;
    Slice first{Shape(shape.size(), 0), to_shape(literal.shape),
                std::vector<int64_t>(shape.size(), 1)};
    first.shape[axis] = 1;
    literal = reference::evaluate(first, std::span(&literal, 1), {literal.type, first.shape});
  }
  return broadcast(constant(builder, std::move(literal)), shape);
}

}  // namespace

Value fold(const Draft& draft) {
  if (std::holds_alternative<Constant>(draft.op) || !is_worth_folding(draft)) return {};
  std::vector<Literal> operands;
  for (const Value operand : draft.operands) operands.push_back(*draft.builder.literal(operand));
  Literal result = reference::evaluate(draft.op, operands, draft.type);
  const bool may_be_mask = result.type == DataType::int64 || result.type == DataType::boolean;
  return may_be_mask && !is_view(draft.op) && result.count() > kFewElements
             ? without_repeats(draft.builder, std::move(result))
             : constant(draft.builder, std::move(result));
}

}  // namespace stoker::ir
