#include "builder/conditions.h"

#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "builder/draft.h"
#include "ir/shape_rules.h"

namespace stoker::ir {
namespace {

using Kind = Condition::Kind;

/// Keeps the products of shifted symbols from overflowing.
constexpr int64_t kLargestShift = 256;

/// A symbol and the value that it must have for `difference` to be zero.
std::optional<std::pair<int, Dim>> solve(const Dim& difference) {
  const std::vector<int> symbols = difference.symbols();
  if (symbols.empty() || symbols.size() > 2) return std::nullopt;
  const Dim unknown = Dim::symbol(symbols.back());
  const Dim other = symbols.size() == 2 ? Dim::symbol(symbols[0]) : 0;
  const Dim offset = difference.constant_term();
  const std::optional<Dim> slope = (difference - offset).divided_by(unknown - other);
  if (!slope || !slope->is_constant()) return std::nullopt;
  const std::optional<Dim> shift = offset.divided_by(*slope);
  if (!shift || (symbols.size() == 2 ? *shift != 0 : shift->value() > 0)) return std::nullopt;
  return std::pair(symbols.back(), other - *shift);
}

void require_inside(const Slice& op, const Draft& draft) {
  constexpr std::string_view kReason = "a slice must lie inside its tensor";
  for (size_t axis = 0; axis < op.shape.size(); ++axis) {
    if (op.shape[axis] == 0) continue;
    const Dim last = op.starts[axis] + (op.shape[axis] - 1) * op.steps[axis];
    const bool forward = op.steps[axis] > 0;
    // An empty slice may start anywhere.
    const Dim weight = min(op.shape[axis], 1);
    const auto require = [&](const Dim& left, const Dim& right) {
      if (draft.builder.proves_at_most(left, right)) return;
      draft.builder.require(Kind::at_most, left * weight, right * weight, kReason);
    };
    require(0, forward ? op.starts[axis] : last);
    require((forward ? last : op.starts[axis]) + 1, draft.operands[0].shape()[axis]);
  }
}

}  // namespace

void Conditions::add(Condition condition, std::span<const std::string> symbols) {
  if (learn(condition, symbols)) list_.push_back(std::move(condition));
}

bool Conditions::learn(const Condition& condition, std::span<const std::string> symbols) {
  const Dim slack = condition.right - condition.left;
  const bool equal = condition.kind == Kind::equal;
  if (prove_non_negative(slack) && (!equal || prove_non_negative(slack * -1))) return false;
  if (equal ? always_differ(slack, 0) : Dim(-1).is_at_least(slack)) {
    fail("{} ({} must {} {})", condition.reason, condition.left.text(symbols),
         equal ? "equal" : "be at most", condition.right.text(symbols));
  }
  learn_non_negative(slack);
  if (equal) learn_non_negative(slack * -1);
  return true;
}

bool Conditions::prove_at_most(const Dim& left, const Dim& right) const {
  return prove_non_negative(right - left);
}

bool Conditions::prove_non_negative(const Dim& dim) const {
  const Dim offset = dim.constant_term();
  const auto known = lower_bounds_.find(dim - offset);
  if (known != lower_bounds_.end() && (offset + known->second).value() >= 0) return true;
  if (dim.is_at_least(0)) return true;
  if (dim.is_constant()) return false;

  // A symbol that is at least b is b more than one that is only never negative.
  std::vector<Dim> shifted(dim.symbols().back() + 1);
  bool is_shifted = false;
  for (const int index : dim.symbols()) {
    const auto bound = lower_bounds_.find(Dim::symbol(index));
    const bool is_useful = bound != lower_bounds_.end() && bound->second > 0;
    shifted[index] = Dim::symbol(index) + (is_useful ? std::min(bound->second, kLargestShift) : 0);
    is_shifted = is_shifted || is_useful;
  }
  return is_shifted && dim.substitute(shifted).is_at_least(0);
}

void Conditions::learn_non_negative(const Dim& dim) {
  const Dim offset = dim.constant_term();
  const int64_t least = (offset * -1).value();
  int64_t& bound = lower_bounds_.try_emplace(dim - offset, least).first->second;
  bound = std::max(bound, least);
}

std::optional<std::vector<Dim>> Conditions::unify(int count) const {
  std::vector<Dim> identity;
  for (int symbol = 0; symbol < count; ++symbol) identity.push_back(Dim::symbol(symbol));
  std::vector<Dim> values = identity;
  for (const Condition& condition : list_) {
    if (condition.kind != Kind::equal) continue;
    if (const auto solved = solve((condition.left - condition.right).substitute(values))) {
      std::ranges::replace(values, identity[solved->first], solved->second);
    }
  }
  return values == identity ? std::nullopt : std::optional(values);
}

void require_fit(const Draft& draft) {
  Builder& builder = draft.builder;
  const auto require_non_negative = [&](const Shape& dims, std::string_view reason) {
    for (const Dim& dim : dims) builder.require(Kind::at_most, 0, dim, reason);
  };
  require_non_negative(draft.type.shape, "the input is too small");
  std::visit(Overloaded{[&](const Reshape& op) {
                          builder.require(Kind::equal, product(draft.operands[0].shape()),
                                          product(op.shape),
                                          "a reshape must keep the number of elements");
                        },
                        [&](const Slice& op) { require_inside(op, draft); },
                        [&](const TopK& op) {
                          builder.require(Kind::at_most, op.count, draft.operands[0].dim(-1),
                                          "the axis must have as many elements as are taken");
                        },
                        [&](const Suppress& /*op*/) {
                          builder.require(Kind::at_most, draft.operands[0].dim(-1), kMostBoxes,
                                          "suppression has a limit on the boxes of one class");
                        },
                        [&](const Pad& op) {
                          require_non_negative(op.before, "padding must not be negative");
                          require_non_negative(op.after, "padding must not be negative");
                        },
                        [](const auto& /*op*/) {}},
             draft.op);
}

}  // namespace stoker::ir
