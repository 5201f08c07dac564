#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "ir/ops.h"

namespace stoker::program {

using ir::Dim;
using ir::Shape;

/// `offset` plus the sum of each coordinate times its stride.
struct Affine {
  Dim offset;
  std::vector<Dim> strides;

  /// Row-major.
  static Affine dense(const Shape& shape);
  bool operator==(const Affine&) const = default;
};

/// An index into `Program::buffers`.
using BufferId = int;

/// Where a tensor's elements are in a buffer, counted in elements. Strides may be zero or negative.
struct Access {
  BufferId buffer = -1;
  Affine index;
  bool operator==(const Access&) const = default;
};

/// An index into `Expression::terms`.
using TermId = int;

/// Reads memory, converting from the buffer's element type to the term's.
struct Load {
  /// Moves the address by `stride` times the value of an integer term, to which `extent` is added
  /// if it is negative. A value still outside [0, extent) sets the bad-index status and counts as
  /// 0.
  struct Lookup {
    TermId index;
    Dim stride, extent;
    bool operator==(const Lookup&) const = default;
  };
  Access access;
  std::vector<Lookup> lookups;
  bool operator==(const Load&) const = default;
};

/// An int64 computed from the coordinates.
struct Position {
  Affine index;
  bool operator==(const Position&) const = default;
};

/// A scalar constant.
struct Immediate {
  ir::Literal value;
  bool operator==(const Immediate&) const = default;
};

struct Apply {
  ir::Function function;
  std::vector<TermId> operands;
  bool operator==(const Apply&) const = default;
};

/// As ir::Cast, to the term's type.
struct Convert {
  TermId operand;
  bool operator==(const Convert&) const = default;
};

/// The anchor's result at these coordinates. Only an epilogue has it.
struct Anchored {
  bool operator==(const Anchored&) const = default;
};

/// Arithmetic on 16-bit floats may be done in 32 bits.
struct Term {
  DataType type;
  std::variant<Load, Position, Immediate, Apply, Convert, Anchored> value;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&value);
  }
  void for_each_operand(const std::function<void(TermId&)>& visit);
  bool operator==(const Term&) const = default;
};

/// Writes a term, converting to the buffer's element type.
struct Store {
  TermId term;
  Access access;
};

/// Scalar code that runs once for each coordinate of `shape`. A term reads only earlier ones.
struct Expression {
  Shape shape;
  std::vector<Term> terms;
  /// An epilogue's effects. An operand has none: its value is its last term.
  std::vector<Store> stores;

  /// The memory that an operand reads, if that is all it does.
  const Access* plain() const;
  /// The id of `term`, which is added unless an equal one is there.
  TermId add(Term term);
  /// Adds the terms of an operand over the same shape, and returns the id of its value.
  TermId append(const Expression& operand);
  /// Every index in it, in a fixed order.
  std::vector<Affine*> indices();
  std::vector<const Affine*> indices() const;
};

/// Whether the last axis is contiguous and every row starts at a multiple of `elements`.
bool has_aligned_rows(const Shape& shape, const Affine& index, int64_t elements);

/// The index of a view's elements, given that of its operand's, which has `shape`. Only a Reshape
/// can fail, where it joins axes whose strides don't line up.
std::optional<Affine> apply_view(const ir::Op& view, const Shape& shape, const Affine& index);

/// The same expression over another shape of as many elements, if every index allows it.
std::optional<Expression> reshaped(Expression expression, const Shape& shape);

/// The same expression over as few axes as its indices allow, and at least one.
Expression coalesced(Expression expression);
/// The same within each run of axes. `runs` has their lengths, before and after.
Expression coalesced(Expression expression, std::vector<int>& runs);

/// The same expression with the value of `operand` in place of a term.
Expression substituted(const Expression& expression, TermId term, const Expression& operand);

/// The same expression with axis `order[i]` as its axis i.
Expression transposed(Expression expression, const ir::Axes& order);

}  // namespace stoker::program
