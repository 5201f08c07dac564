#include "passes/reshapes.h"
#include "passes/rewrites.h"
#include "passes/rows.h"

namespace stoker::passes {
namespace {

/// With shorter rows, reading their positions would cost more than a copy does.
constexpr int64_t kShortestRow = 8;
constexpr int64_t kMostRows = 1 << 20;
constexpr int kMostMoves = 16, kMostAdjustments = 4;

/// Follows moves of rows back to their source, and makes the same moves on the rows' positions.
class Tracer {
 public:
  /// Only the first axis of `sample` may be open. It is then the batch, which no move may touch.
  explicit Tracer(Value sample) : batch_(sample.dim(0).is_constant() ? 1 : sample.dim(0)) {}

  /// Whether `x` is made of whole rows of its first operand, chosen before the run.
  bool moves_rows(Value x) const {
    if (x.node().inputs.empty() || !has_fixed_rows(x) || !has_fixed_rows(x.operand(0)) ||
        x.operand(0).dim(-1) != x.dim(-1)) {
      return false;
    }
    const bool is_fixed = batch_ == 1;
    if (const auto* op = x.as<Transpose>()) {
      return op->order.back() == x.rank() - 1 && (is_fixed || op->order[0] == 0);
    }
    if (const auto* op = x.as<Slice>()) {
      return op->steps.back() == 1 && is_static(op->starts) &&
             (is_fixed || (op->steps[0] == 1 && x.dim(0) == x.operand(0).dim(0)));
    }
    if (const auto* op = x.as<Gather>()) {
      return op->axis < x.operand(0).rank() - 1 && (is_fixed || op->axis > 0) &&
             x.builder().is_constant(x.operand(1));
    }
    return x.as<Reshape>() != nullptr;
  }

  GatheredRows trace(Value x, int depth = 0) const {
    const Shape shape = grid_of(x);
    if (depth == kMostMoves || !moves_rows(x)) {
      return {x, batch_, reshape(iota(x.builder(), product(shape)), shape)};
    }
    GatheredRows rows = trace(x.operand(0), depth + 1);
    Op op = x.node().op;
    if (auto* it = std::get_if<Reshape>(&op)) it->shape = shape;
    if (auto* it = std::get_if<Transpose>(&op)) it->order.pop_back();
    if (auto* it = std::get_if<Slice>(&op)) {
      it->starts.pop_back();
      it->shape = shape;
      it->steps.pop_back();
    }
    std::vector<Value> operands = operands_of(x);
    operands[0] = rows.positions;
    rows.positions = x.builder().add(std::move(op), operands);
    return rows;
  }

 private:
  /// The axes that count the rows of one of the batch.
  Shape grid_of(Value x) const {
    Shape shape(x.shape().begin(), x.shape().end() - 1);
    shape[0] = floor_div(shape[0], batch_);
    return shape;
  }

  bool has_fixed_rows(Value x) const {
    if (x.rank() < 2 || !x.dim(-1).is_constant() || x.dim(-1).value() < kShortestRow) return false;
    const Shape grid = grid_of(x);
    return is_static(grid) && grid[0] * batch_ == x.dim(0) && product(grid) != 0 &&
           product(grid).value() <= kMostRows;
  }

  Dim batch_;
};

/// The rows of a shuffle, or of a Gather that follows one.
std::optional<GatheredRows> trace_shuffle(Value x) {
  const bool shuffles = is_shuffle(x);
  if (!shuffles && (x.as<Gather>() == nullptr || !GatheredRows::of(x.operand(0))))
    return std::nullopt;
  const Tracer tracer(x.operand(0));
  Value move = x;
  for (int count = shuffles ? 3 : 1; count > 0; --count, move = move.operand(0)) {
    if (!tracer.moves_rows(move)) return std::nullopt;
  }
  GatheredRows rows = tracer.trace(x);
  rows.positions = reshape(rows.positions, {product(rows.positions.shape())});
  return rows;
}

/// The rows of a Concat that lays slices of one value side by side, with an axis for the slices.
std::optional<GatheredRows> trace_slices(Value x) {
  const auto* op = x.as<Concat>();
  if (op == nullptr || op->axis != x.rank() - 1) return std::nullopt;
  const Tracer tracer(x);
  std::optional<GatheredRows> all;
  std::vector<Value> positions;
  for (const Value part : operands_of(x)) {
    if (part.as<Slice>() == nullptr || !tracer.moves_rows(part)) return std::nullopt;
    const GatheredRows rows = tracer.trace(part);
    if (all && all->source != rows.source) return std::nullopt;
    all = rows;
    positions.push_back(unsqueeze(rows.positions, op->axis));
  }
  if (all) all->positions = concat(positions, op->axis);
  return all;
}

/// Takes the rows before a norm if it can, which then reads them at no cost.
Value take_early(const Site& site, const GatheredRows& rows) {
  std::vector<Value> adjustments;
  for (Value x = rows.source; std::ssize(adjustments) < kMostAdjustments; x = x.operand(0)) {
    if (!adjusts_rows(x) || !site.is_exclusive(x)) break;
    adjustments.insert(adjustments.begin(), x);
    if (x.as<Normalize>() == nullptr) continue;
    site.absorb({x.operand(0)});
    Value result = GatheredRows{x.operand(0), rows.batch, rows.positions}.value();
    for (const Value adjustment : adjustments) result = redo_on(result, adjustment);
    return result;
  }
  return rows.value();
}

Value gather_moves(const Site& site) {
  const Value x = site.value;
  const std::optional<GatheredRows> rows =
      x.as<Concat>() != nullptr ? trace_slices(x) : trace_shuffle(x);
  return rows ? reshape(take_early(site, *rows), x.shape()) : Value();
}

}  // namespace

Graph gather_rows(const Graph& graph) { return rewrite(graph, gather_moves); }

}  // namespace stoker::passes
