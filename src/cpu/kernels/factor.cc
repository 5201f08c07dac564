#include "cpu/kernels/factor.h"

namespace stoker::cpu {
namespace {

bool has_dense_columns(const program::Expression& operand) {
  const program::Access* access = operand.plain();
  if (access == nullptr) return false;
  const ir::Shape& strides = access->index.strides;
  return strides.back() != 1 && strides[strides.size() - 2] == 1;
}

}  // namespace

Factor::Factor(const Binding& binding, const program::Expression& operand)
    : rows_(operand.shape[operand.shape.size() - 2].evaluate(binding.sizes)),
      columns_(operand.shape.back().evaluate(binding.sizes)),
      transposed_(has_dense_columns(operand)),
      values_(binding, transposed_ ? flipped(operand) : operand, Order::last_axis) {}

Matrix Factor::read(Worker& worker, int64_t matrix, const Range& columns) const {
  const Matrix spare = worker.take(rows_, columns.count);
  if (!transposed_) return values_.read(worker, {{matrix * rows_, rows_}, columns}, spare);
  const Tile tile{{matrix * columns_ + columns.begin, columns.count}, {0, rows_}};
  return values_.read(worker, tile, spare).transposed();
}

program::Expression flipped(program::Expression expression) {
  ir::Axes order = ir::all_axes(expression.shape.size());
  std::swap(order[order.size() - 2], order.back());
  return transposed(std::move(expression), order);
}

}  // namespace stoker::cpu
