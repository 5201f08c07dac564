#include "import/einsum.h"
#include "import/indexing.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return is_float(x.element()) ? x * factor
                               : cast(cast(x, DataType::float64) * factor, x.element());
}

Value gemm(const Node& n) {
  const Value a = n.flag("transA") && n[0].rank() > 1 ? swap_last(n[0]) : n[0];
  const Value b = n.flag("transB") ? swap_last(n.ranked(1, 2)) : n.ranked(1, 2);
  const Value y = scaled(matmul(a, b), n.real("alpha", 1));
  const double beta = n.real("beta", 1);
  return n.optional(2) && beta != 0 ? y + broadcast(scaled(n[2], beta), y.shape()) : y;
}

/// Multiplies each row by every group's weights and keeps the chosen results, which moves far less
/// memory than gathering a matrix for each row would.
Value grouped_matmul(const Node& n) {
  const Value weights = n.flag("transB") ? swap_last(n.ranked(1, 3)) : n.ranked(1, 3);
  Value all = move_axis(matmul(n.ranked(0, 2), weights), 0, 1);
  if (n.optional(3)) all = all + n[3];
  const Value groups = n.ranked(2, 2);
  return gather(merge(all, 0, 2), flat_index({coordinate(groups, 0), groups}, extents(all, 0, 2)),
                0);
}

/// By Gaussian elimination with partial pivoting, one column at a time.
Value determinant(const Node& n) {
  Value matrix = n.at_least(0, 2);
  const int rows = matrix.rank() - 2;
  require_equal(matrix, matrix.dim(-1), matrix.dim(-2), "the matrices must be square");
  Value result = filled(matrix, 1, joined(extents(matrix, 0, rows), {1, 1}));
  const int64_t size = fixed(matrix.dim(-1), "the size of the matrices");
  if (size > 256) fail("the matrices have {} rows, and the limit is 256", size);
  for (int64_t rest = size - 1; rest >= 0; --rest) {
    const Value best =
        arg_reduce(Combine::max, apply(Function::abs, slice(matrix, -1, 0, 1)), rows);
    const Value is_best = equal(coordinate(matrix, rows), best);
    const Value pivot_row = sum(where(is_best, matrix, 0.0), {rows});
    const Value pivot = slice(pivot_row, -1, 0, 1);
    result = result * select(equal(best, 0.0), pivot, -pivot);
    const Value others = slice(select(is_best, slice(matrix, rows, 0, 1), matrix), rows, 1, rest);
    const Value factors = replace(slice(others, -1, 0, 1) / pivot, equal(pivot, 0.0), 0.0);
    matrix = slice(others - factors * pivot_row, -1, 1, rest);
  }
  return reshape(result, extents(result, 0, rows));
}

constexpr Operator kOperators[] = {
    {"Det", determinant, kWiden},
    {"Einsum", [](const Node& n) { return einsum(n.text("equation"), n.inputs()); }},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul},
    {"MatMul", [](const Node& n) { return matmul(n[0], n[1]); }},
};

}  // namespace

constexpr Family kProducts{"Matrix products", kOperators};

}  // namespace stoker::import::onnx
