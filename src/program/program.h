#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "program/expression.h"

namespace stoker::program {

struct Buffer {
  enum class Kind : uint8_t {
    input,     ///< The caller's, dense.
    output,    ///< The caller's, dense. Steps may read it back.
    constant,  ///< A weight, which a back end uploads or packs.
    scratch,   ///< Part of the context's arena.
    internal,  ///< Passes between the stages of one step, and has no memory.
  };
  Kind kind;
  DataType type;
  Dim count;
  /// An input's or output's number.
  int port = -1;
  /// A constant's elements.
  ir::Literal value;
  /// The model's name for what it holds, for messages.
  std::string name;
};

/// An anchor with the elementwise work around it.
struct Stage {
  /// A Reduce, MatMul, Conv, Pool, Softmax, Normalize or Attention. With none, the epilogue is all.
  std::optional<ir::Op> anchor;
  /// The anchor's operands, in the primitive's order and shapes.
  std::vector<Expression> operands;
  /// Runs over the anchor's result.
  Expression epilogue;
  /// If over 1, the anchor's sums are left in this many parts, along a new first axis of the
  /// epilogue.
  int64_t parts = 1;
  /// For an Attention: the last query sees every key, and each before it one fewer.
  bool is_causal = false;
  /// The anchor's operands may be too large for 16 bits, and must not be rounded to them.
  bool has_wide_operands = false;

  template <class T>
  const T* as() const {
    return anchor ? std::get_if<T>(&*anchor) : nullptr;
  }
};

/// What runs as one kernel. The fuser gives each step one stage; a back end may merge steps.
struct Step {
  std::vector<Stage> stages;
  ir::Origins origins;
  /// The earlier steps that must finish first.
  std::vector<int> after;
};

/// A graph as steps over buffers, in an order in which they can run. Sizes stay symbolic.
struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// The sizes that it is tuned for. Any others run too.
  ir::Sizes typical;
  /// The graph's, to which each step's refer.
  std::vector<ir::Origin> origins;
};

/// The buffers that a step reads or writes, ascending.
std::vector<BufferId> reads(const Step& step);
std::vector<BufferId> writes(const Step& step);

/// The least that a step must do.
struct Work {
  double operations = 0, bytes = 0;
  /// Those of the operations that are on 8-bit operands.
  double byte_operations = 0;
};
Work work_of(const Program& program, const Step& step, const ir::Sizes& sizes);

/// Such as "Conv 3x3 + add, relu".
std::string summary(const Step& step);
/// Such as "Gather 'embedding' or Add 'sum'".
std::string nodes_of(const Program& program, const Step& step);
/// Everything about a step but its buffers' identities, so that equal layers have equal texts.
std::string text(const Program& program, const Step& step);
std::string text(const Program& program);

}  // namespace stoker::program
