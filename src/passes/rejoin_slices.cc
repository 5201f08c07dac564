#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// Every function is computed for every element, so there must be few, and short ones.
constexpr size_t kMostParts = 4;
constexpr int kMaxDepth = 4;

/// Whether `x` is elementwise work on uniform constants and one Slice, which it sets.
bool find_slice(const Site& site, Value x, Value& slice, int depth = 0) {
  if (uniform(x)) return true;
  if (x.as<Slice>() != nullptr) {
    if (!slice) slice = x;
    return slice == x;
  }
  if (!is_elementwise(x.node()) || !site.is_exclusive(x) || depth == kMaxDepth) return false;
  for (const Value operand : operands_of(x)) {
    if (!find_slice(site, operand, slice, depth + 1)) return false;
  }
  return true;
}

/// The work that `find_slice` accepted, done on `whole`.
Value redo(Value x, Value whole) {
  if (uniform(x)) {
    const Value stored = ir::under_views(x);
    const Value row = reshape(stored, {product(stored.shape())});
    return broadcast(reshape(slice(row, 0, 0, 1), {}), whole.shape());
  }
  if (x.as<Slice>() != nullptr) return whole;
  std::vector<Value> operands;
  for (const Value operand : operands_of(x)) operands.push_back(redo(operand, whole));
  return x.builder().add(x.node().op, operands);
}

/// The two halves of the last axis, swapped by a view. Unlike a Gather, that reads whole vectors.
Value swap_halves(const std::vector<Value>& slices) {
  const Value source = slices[0].operand(0);
  const Dim half = floor_div(source.dim(-1), 2);
  if (half * 2 != source.dim(-1) ||
      slices != std::vector{slice(source, -1, half, half), slice(source, -1, 0, half)}) {
    return {};
  }
  Shape split = source.shape();
  split.back() = 2;
  split.push_back(half);
  return reshape(slice(reshape(source, split), -2, 1, 2, -1), source.shape());
}

/// The Concat of slices of one value, as a view or a Gather of it.
Value join_without_copy(const std::vector<Value>& slices, int axis) {
  const Value source = slices[0].operand(0);
  const Value joined = concat(slices, axis);
  if (joined == source || joined.as<Slice>() != nullptr) return joined;
  if (const Value swapped = axis == source.rank() - 1 ? swap_halves(slices) : Value())
    return swapped;

  constexpr int64_t kMostIndices = 4096;
  const Dim& extent = source.dim(axis);
  if (!extent.is_constant() || joined.shape() != source.shape() || extent.value() > kMostIndices)
    return {};
  std::vector<Value> indices;
  for (const Value part : slices) {
    const Slice& op = *part.as<Slice>();
    if (part != slice(source, axis, op.starts[axis], op.shape[axis], op.steps[axis])) return {};
    indices.push_back(
        slice(iota(source.builder(), extent), 0, op.starts[axis], op.shape[axis], op.steps[axis]));
  }
  const Value order = concat(indices, 0);
  return order.as<Constant>() != nullptr ? gather(source, order, axis) : Value();
}

Value rejoin(const Site& site) {
  const auto* op = site.value.as<Concat>();
  if (op == nullptr || site.value.node().inputs.size() > kMostParts) return {};
  const std::vector<Value> parts = operands_of(site.value);
  std::vector<Value> slices(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!find_slice(site, parts[i], slices[i]) || !slices[i]) return {};
    if (slices[i].operand(0) != slices[0].operand(0)) return {};
  }
  const Value whole = join_without_copy(slices, op->axis);
  if (!whole) return {};

  site.absorb({slices[0].operand(0)});
  Builder& builder = whole.builder();
  Shape along(whole.rank(), 1);
  along[op->axis] = whole.dim(op->axis);
  const Value position = reshape(iota(builder, along[op->axis]), along);
  Value result = redo(parts[0], whole);
  Dim start = 0;
  for (size_t i = 1; i < parts.size(); ++i) {
    start = start + parts[i - 1].dim(op->axis);
    const Value is_earlier = map(Function::less, {position, dim_value(builder, start)});
    result = select(is_earlier, result, redo(parts[i], whole));
  }
  return result;
}

}  // namespace

Graph rejoin_slices(const Graph& graph) { return rewrite(graph, rejoin); }

}  // namespace stoker::passes
