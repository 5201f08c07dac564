#include "passes/reshapes.h"
#include "passes/rewrites.h"
#include "passes/rows.h"

namespace stoker::passes {
namespace {

/// With shorter rows, reading their positions would cost more than a copy does.
constexpr int64_t kShortestRow = 8;
constexpr int kMostMoves = 16, kMostAdjustments = 4;

/// Whether `x` is made of whole rows of its first operand, chosen before the run.
bool moves_rows(Value x) {
  if (x.node().inputs.empty() || x.rank() < 2 || x.operand(0).rank() < 2 ||
      x.operand(0).dim(-1) != x.dim(-1)) {
    return false;
  }
  if (const auto* op = x.as<Transpose>()) return op->order.back() == x.rank() - 1;
  if (const auto* op = x.as<Slice>()) return op->steps.back() == 1;
  if (const auto* op = x.as<Gather>()) {
    return op->axis < x.operand(0).rank() - 1 && x.builder().is_constant(x.operand(1));
  }
  return x.as<Reshape>() != nullptr;
}

/// Where the rows of `x` come from. The same moves are made on their positions.
GatheredRows trace(Value x, int depth = 0) {
  if (depth == kMostMoves || !moves_rows(x)) return {x, row_positions(x)};
  GatheredRows rows = trace(x.operand(0), depth + 1);
  Op op = x.node().op;
  if (auto* it = std::get_if<Reshape>(&op)) it->shape.pop_back();
  if (auto* it = std::get_if<Transpose>(&op)) it->order.pop_back();
  if (auto* it = std::get_if<Slice>(&op)) {
    it->starts.pop_back();
    it->shape.pop_back();
    it->steps.pop_back();
  }
  std::vector<Value> operands = operands_of(x);
  operands[0] = rows.positions;
  rows.positions = x.builder().add(std::move(op), operands);
  return rows;
}

bool shuffles_rows(Value x) {
  return is_shuffle(x) && moves_rows(x) && moves_rows(x.operand(0)) &&
         moves_rows(x.operand(0).operand(0));
}

/// The rows of a Concat that lays slices of one value side by side, with an axis for the slices.
std::optional<GatheredRows> trace_slices(Value x) {
  const auto* op = x.as<Concat>();
  if (op == nullptr || op->axis != x.rank() - 1 || !is_static(x.shape())) return std::nullopt;
  Value source;
  std::vector<Value> positions;
  for (const Value part : operands_of(x)) {
    if (part.as<Slice>() == nullptr || !moves_rows(part)) return std::nullopt;
    const GatheredRows rows = trace(part);
    if (source && source != rows.source) return std::nullopt;
    source = rows.source;
    positions.push_back(unsqueeze(rows.positions, op->axis));
  }
  return GatheredRows{source, concat(positions, op->axis)};
}

/// Takes the rows before a norm if it can, which then reads them at no cost.
Value take_early(const Site& site, const GatheredRows& rows) {
  std::vector<Value> adjustments;
  for (Value x = rows.source; std::ssize(adjustments) < kMostAdjustments; x = x.operand(0)) {
    if (!adjusts_rows(x) || !site.is_exclusive(x)) break;
    adjustments.insert(adjustments.begin(), x);
    if (x.as<Normalize>() == nullptr) continue;
    site.absorb({x.operand(0)});
    Value result = GatheredRows{x.operand(0), rows.positions}.value();
    for (const Value adjustment : adjustments) result = redo_on(result, adjustment);
    return result;
  }
  return rows.value();
}

Value gather_moves(const Site& site) {
  const Value x = site.value;
  std::optional<GatheredRows> rows;
  if (shuffles_rows(x) ||
      (x.as<Gather>() != nullptr && moves_rows(x) && GatheredRows::of(x.operand(0)))) {
    rows = trace(x);
  } else {
    rows = trace_slices(x);
  }
  if (!rows || !rows->source.dim(-1).is_at_least(kShortestRow)) return {};
  return reshape(take_early(site, *rows), x.shape());
}

}  // namespace

Graph gather_rows(const Graph& graph) { return rewrite(graph, gather_moves); }

}  // namespace stoker::passes
