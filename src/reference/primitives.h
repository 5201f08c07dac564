#pragma once

#include "ir/graph.h"

// One overload of `compute` for each primitive.

namespace stoker::reference {

using Extents = std::vector<int64_t>;

/// One evaluation of a primitive. Its result is never empty.
struct Call {
  std::span<const ir::Literal> operands;
  DataType type;
  Extents shape;
  const ir::Sizes& sizes;

  int64_t count() const;
  /// A result whose bytes `write` fills in.
  template <class Write>
  ir::Literal result(const Write& write) const {
    const size_t size = (ir::Dim(count()) * static_cast<int64_t>(size_of(type))).value();
    const std::shared_ptr<std::byte> data = allocate_bytes(size);
    write(data.get());
    return {type, shape, {data, size}};
  }
};

/// The product of the extents in [begin, end).
int64_t count_of(const Extents& shape, size_t begin, size_t end);
Extents dense_strides(const Extents& shape);
/// Steps `index` through `shape` in row-major order. False once it is back at zero.
bool advance(Extents& index, const Extents& shape);

ir::Literal compute(const ir::Reshape& op, const Call& call);
ir::Literal compute(const ir::Transpose& op, const Call& call);
ir::Literal compute(const ir::Broadcast& op, const Call& call);
ir::Literal compute(const ir::Slice& op, const Call& call);
ir::Literal compute(const ir::Concat& op, const Call& call);
ir::Literal compute(const ir::Pad& op, const Call& call);
ir::Literal compute(const ir::Gather& op, const Call& call);

ir::Literal compute(const ir::Reduce& op, const Call& call);
ir::Literal compute(const ir::MatMul& op, const Call& call);
ir::Literal compute(const ir::Conv& op, const Call& call);
ir::Literal compute(const ir::Pool& op, const Call& call);
ir::Literal compute(const ir::Softmax& op, const Call& call);
ir::Literal compute(const ir::Normalize& op, const Call& call);
ir::Literal compute(const ir::Attention& op, const Call& call);
ir::Literal compute(const ir::PrefixScan& op, const Call& call);
ir::Literal compute(const ir::Scatter& op, const Call& call);
ir::Literal compute(const ir::Recurrence& op, const Call& call);

ir::Literal compute(const ir::TopK& op, const Call& call);
ir::Literal compute(const ir::Suppress& op, const Call& call);

}  // namespace stoker::reference
