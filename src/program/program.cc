#include "program/program.h"

#include <algorithm>

namespace stoker::program {
namespace {

std::vector<BufferId> distinct(std::vector<BufferId> buffers) {
  std::ranges::sort(buffers);
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  return buffers;
}

template <class Visitor>
void for_each_load(const Stage& stage, const Visitor& visit) {
  const auto scan = [&](const Expression& expression) {
    for (const Term& term : expression.terms) {
      if (const auto* load = term.as<Load>()) visit(expression.shape, *load);
    }
  };
  std::ranges::for_each(stage.operands, scan);
  scan(stage.epilogue);
}

double operations(const Stage& stage, const ir::Sizes& sizes) {
  const auto count = [&](std::span<const Dim> dims) {
    return static_cast<double>(ir::product(dims).evaluate(sizes));
  };
  const double results = count(stage.epilogue.shape) / static_cast<double>(stage.parts);
  if (stage.as<ir::MatMul>() != nullptr)
    return 2 * results * count({&stage.operands[0].shape.back(), 1});
  if (stage.as<ir::Conv>() != nullptr) {
    return 2 * results * count(std::span(stage.operands[1].shape).subspan(1));
  }
  if (stage.as<ir::Attention>() != nullptr) {
    return 2 * (count(stage.operands[0].shape) + results) * count({&stage.operands[1].shape[2], 1});
  }
  return 0;
}

}  // namespace

std::vector<BufferId> reads(const Step& step) {
  std::vector<BufferId> buffers;
  for (const Stage& stage : step.stages) {
    for_each_load(stage,
                  [&](const Shape&, const Load& load) { buffers.push_back(load.access.buffer); });
  }
  return distinct(std::move(buffers));
}

std::vector<BufferId> writes(const Step& step) {
  std::vector<BufferId> buffers;
  for (const Stage& stage : step.stages) {
    for (const Store& store : stage.epilogue.stores) buffers.push_back(store.access.buffer);
  }
  return distinct(std::move(buffers));
}

Work work_of(const Program& program, const Step& step, const ir::Sizes& sizes) {
  const auto bytes = [&](const Shape& shape, const Load& load, DataType type) {
    const Buffer& buffer = program.buffers[load.access.buffer];
    if (buffer.kind == Buffer::Kind::internal) return 0.0;
    Dim count = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (load.access.index.strides[axis] != 0 || !load.lookups.empty())
        count = count * shape[axis];
    }
    return static_cast<double>(min(count, buffer.count).evaluate(sizes)) *
           static_cast<double>(size_of(type));
  };
  const auto type_of = [&](const Access& access) { return program.buffers[access.buffer].type; };

  const std::vector<BufferId> written = writes(step);
  Work work;
  for (const Stage& stage : step.stages) {
    work.operations += operations(stage, sizes);
    if (!stage.operands.empty() && is_8_bit(stage.operands[0].terms.back().type))
      work.byte_operations += operations(stage, sizes);
    for (const Store& store : stage.epilogue.stores) {
      work.bytes += bytes(stage.epilogue.shape, {store.access}, type_of(store.access));
    }
    // Weights are packed in the type of the activations that they multiply.
    const bool has_weights = stage.operands.size() == 2 && stage.operands[0].plain() != nullptr;
    const Access* weights = has_weights ? stage.operands[1].plain() : nullptr;
    for_each_load(stage, [&](const Shape& shape, const Load& load) {
      if (std::ranges::binary_search(written, load.access.buffer)) return;
      work.bytes += bytes(
          shape, load, type_of(&load.access == weights ? *stage.operands[0].plain() : load.access));
    });
  }
  return work;
}

}  // namespace stoker::program
