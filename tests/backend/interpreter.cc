#include "backend/interpreter.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/overloaded.h"
#include "ir/axes.h"
#include "program/memory.h"
#include "reference/evaluate.h"
#include "support/dice.h"

namespace stoker::testing {
namespace {

using ir::Literal;
using namespace program;
using Offsets = std::vector<int64_t>;

class Interpreter {
 public:
  Interpreter(const Program& program, const ir::Sizes& sizes, std::span<const Literal> inputs)
      : program_(program), sizes_(sizes) {
    const MemoryPlan::Layout layout = MemoryPlan(program).layout(program, sizes);
    const std::shared_ptr<std::byte> arena = poisoned(layout.bytes);
    for (const Buffer& buffer : program.buffers) {
      const size_t size = buffer.count.evaluate(sizes) * size_of(buffer.type);
      if (buffer.kind == Buffer::Kind::scratch) {
        const size_t offset = layout.offsets[memory_.size()];
        memory_.push_back({{arena, arena.get() + offset}, size});
      } else if (buffer.kind == Buffer::Kind::input) {
        memory_.push_back(inputs[buffer.port].bytes);
      } else {
        const bool is_constant = buffer.kind == Buffer::Kind::constant;
        memory_.push_back(is_constant ? buffer.value.bytes : Bytes{poisoned(size), size});
      }
    }
  }

  const Bytes& memory(BufferId id) const { return memory_[id]; }

  void run(const Stage& stage) {
    const Expression& epilogue = stage.epilogue;
    Literal anchored;
    if (stage.anchor) {
      std::vector<Literal> operands;
      for (const Expression& operand : stage.operands) operands.push_back(evaluate(operand).back());
      anchored =
          reference::evaluate(*stage.anchor, operands, {operands[0].type, epilogue.shape}, sizes_);
    }
    const std::vector<Literal> terms = evaluate(epilogue, anchored);
    for (const Store& store : epilogue.stores) {
      const DataType type = program_.buffers[store.access.buffer].type;
      const Literal values = converted(terms[store.term], type);
      const std::byte* next = values.bytes.data.get();
      for (const int64_t offset : offsets(store.access.index, epilogue.shape)) {
        std::memcpy(const_cast<std::byte*>(element(store.access.buffer, offset)), next,
                    size_of(type));
        next += size_of(type);
      }
    }
  }

 private:
  /// Full of NaNs, so that reading what was never written shows.
  static std::shared_ptr<std::byte> poisoned(size_t size) {
    std::shared_ptr<std::byte> bytes = allocate_bytes(size);
    std::memset(bytes.get(), 0xFF, size);
    return bytes;
  }

  static Literal converted(const Literal& x, DataType type) {
    return reference::evaluate(ir::Cast{type}, std::span(&x, 1), {type, ir::to_shape(x.shape)});
  }

  const std::byte* element(BufferId id, int64_t offset) const {
    const size_t size = size_of(program_.buffers[id].type);
    if (offset < 0 || (offset + 1) * size > memory_[id].size) fail("buffer {} is overrun", id);
    return memory_[id].data.get() + offset * size;
  }

  Offsets offsets(const Affine& index, const Shape& shape) const {
    Offsets all = {index.offset.evaluate(sizes_)};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t extent = shape[axis].evaluate(sizes_);
      const int64_t stride = index.strides[axis].evaluate(sizes_);
      Offsets finer;
      for (const int64_t start : all) {
        for (int64_t i = 0; i < extent; ++i) finer.push_back(start + i * stride);
      }
      all = std::move(finer);
    }
    return all;
  }

  Literal load(const Load& op, const Shape& shape, std::span<const Literal> terms) const {
    Offsets places = offsets(op.access.index, shape);
    for (const Load::Lookup& lookup : op.lookups) {
      const Offsets chosen = terms[lookup.index].integers();
      const int64_t extent = lookup.extent.evaluate(sizes_);
      const int64_t stride = lookup.stride.evaluate(sizes_);
      for (size_t i = 0; i < places.size(); ++i) {
        places[i] += (chosen[i] < 0 ? chosen[i] + extent : chosen[i]) * stride;
      }
    }
    const DataType type = program_.buffers[op.access.buffer].type;
    const size_t size = size_of(type);
    const std::shared_ptr<std::byte> bytes = allocate_bytes(places.size() * size);
    for (size_t i = 0; i < places.size(); ++i) {
      std::memcpy(bytes.get() + i * size, element(op.access.buffer, places[i]), size);
    }
    return {type, ir::evaluate(shape, sizes_), {bytes, places.size() * size}};
  }

  /// Each term at every coordinate.
  std::vector<Literal> evaluate(const Expression& expression, const Literal& anchored = {}) const {
    const Shape& shape = expression.shape;
    std::vector<Literal> terms;
    for (const Term& term : expression.terms) {
      const auto compute = [&](const ir::Op& op, const std::vector<Literal>& operands) {
        return reference::evaluate(op, operands, {term.type, shape}, sizes_);
      };
      const Overloaded value_of{
          [&](const Load& op) { return load(op, shape, terms); },
          [&](const Position& op) {
            return Literal::from_integers(term.type, ir::evaluate(shape, sizes_),
                                          offsets(op.index, shape));
          },
          [&](const Immediate& op) {
            return compute(ir::Broadcast{shape},
                           {{term.type, Offsets(shape.size(), 1), op.value.bytes}});
          },
          [&](const Apply& op) {
            return compute(ir::Map{op.function}, ir::pick(terms, op.operands));
          },
          [&](const Convert& op) { return terms[op.operand]; },
          [&](const Anchored& /*op*/) { return anchored; }};
      terms.push_back(converted(std::visit(value_of, term.value), term.type));
    }
    return terms;
  }

  const Program& program_;
  const ir::Sizes& sizes_;
  std::vector<Bytes> memory_;
};

}  // namespace

std::vector<Literal> interpret(const Program& program, const ir::Graph& graph,
                               const ir::Sizes& sizes, std::span<const Literal> inputs,
                               uint32_t seed) {
  Interpreter interpreter(program, sizes, inputs);
  Dice dice(seed);
  std::vector<bool> is_done(program.steps.size());
  for (size_t left = is_done.size(); left > 0;) {
    const int step = dice.below(std::ssize(is_done));
    const std::vector<int>& after = program.steps[step].after;
    if (is_done[step] || !std::ranges::all_of(after, [&](int other) { return is_done[other]; }))
      continue;
    for (const Stage& stage : program.steps[step].stages) interpreter.run(stage);
    is_done[step] = true;
    --left;
  }

  std::vector<Literal> outputs(graph.outputs.size());
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.kind != Buffer::Kind::output) continue;
    const Shape& shape = graph[graph.outputs[buffer.port].node].type.shape;
    outputs[buffer.port] = {buffer.type, ir::evaluate(shape, sizes), interpreter.memory(id)};
  }
  return outputs;
}

}  // namespace stoker::testing
