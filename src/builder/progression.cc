#include "builder/progression.h"

#include <algorithm>

#include "base/error.h"
#include "builder/formulas.h"
#include "ir/axes.h"

namespace stoker::ir {
namespace {

using Found = std::optional<Progression>;

Found search(Value x, int depth);

Found progression_of_constant(const Literal& literal) {
  const std::vector<int64_t> values = literal.integers();
  const auto is_huge = [](int64_t value) { return value < INT32_MIN || value > INT32_MAX; };
  if (values.size() < 2 || std::ranges::any_of(values, is_huge)) return std::nullopt;
  const int64_t step = values[1] - values[0];
  const auto breaks = [&](int64_t a, int64_t b) { return b - a != step; };
  if (std::ranges::adjacent_find(values, breaks) != values.end()) return std::nullopt;
  return Progression{values[0], step};
}

Found progression_of_slice(const Slice& op, Value source, int depth) {
  const Axes axes = long_axes(source.shape());
  const Found whole = axes.size() == 1 ? search(source, depth) : std::nullopt;
  if (!whole) return std::nullopt;
  return Progression{whole->start + op.starts[axes[0]] * whole->step,
                     (Dim(whole->step) * op.steps[axes[0]]).value()};
}

Found progression_of_map(Function function, Value x, int depth) {
  if (function != Function::add && function != Function::mul) return std::nullopt;
  const Found a = search(x.operand(0), depth);
  const Found b = a ? search(x.operand(1), depth) : std::nullopt;
  if (!b) return std::nullopt;
  if (function == Function::add) {
    return Progression{a->start + b->start, (Dim(a->step) + b->step).value()};
  }
  if (b->step != 0 || !b->start.is_constant()) return std::nullopt;
  return Progression{a->start * b->start, (b->start * a->step).value()};
}

Found search(Value x, int depth) {
  constexpr int kMaxDepth = 6;
  const bool is_index = x.element() == DataType::int64 || x.element() == DataType::int32;
  if (!is_index || ++depth > kMaxDepth) return std::nullopt;
  if (const Value small = unbroadcast(x); product(small.shape()) == 1) {
    const auto values = x.builder().dims(small);
    return values ? Found({values->front(), 0}) : std::nullopt;
  }
  if (x.as<Iota>() != nullptr) return Progression{0, 1};
  if (const auto* op = x.as<Constant>()) return progression_of_constant(op->value);
  if (const auto* op = x.as<Slice>()) return progression_of_slice(*op, x.operand(0), depth);
  if (const auto* op = x.as<Map>()) return progression_of_map(op->function, x, depth);
  const bool keeps_order = x.as<Reshape>() != nullptr || x.as<Cast>() != nullptr;
  return keeps_order ? search(x.operand(0), depth) : std::nullopt;
}

}  // namespace

Range Progression::range(const Dim& count) const {
  const Dim last = start + (count - 1) * step;
  return step < 0 ? Range{last, start} : Range{start, last};
}

std::optional<Progression> progression_of(Value x) {
  try {
    Found found = search(x, 0);
    // Tensors wrap where Dims don't, so this stays far from where they could.
    constexpr int64_t kLimit = int64_t{1} << 24;
    const auto is_small = [](int64_t value) { return value > -kLimit && value < kLimit; };
    return found && is_small(found->start.constant_term()) && is_small(found->step) ? found
                                                                                    : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Range> range_of(Value x) {
  x = under_views(x);
  const Found found = progression_of(x);
  return found ? std::optional(found->range(product(x.shape()))) : std::nullopt;
}

}  // namespace stoker::ir
