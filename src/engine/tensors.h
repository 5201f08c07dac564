#pragma once

#include "ir/literal.h"
#include "stoker/tensor.h"

namespace stoker::engine {

/// Throws on an open or negative axis, and on a size that no memory could have.
size_t byte_count(DataType type, const Shape& shape);

/// Uninitialised host memory.
Tensor host_tensor(DataType type, Shape shape);

/// Both copy, since a Literal is immutable and a Tensor is not.
Tensor to_tensor(const ir::Literal& literal);
ir::Literal to_literal(const Tensor& tensor);

}  // namespace stoker::engine
