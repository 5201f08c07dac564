#pragma once

#include <map>

#include "builder/builder.h"
#include "builder/conditions.h"

namespace stoker::flow {

/// Builds nodes whose extents depend on counts that stay on the device. Such an extent is "open".
/// A value has at most one, and is laid out as if each count were at its bound. The true elements
/// come first along that axis, and the padding after them holds anything.
///
/// Whatever can't be built so, or would cost more than it saves, throws an Error with the reason.
class Padding {
 public:
  explicit Padding(ir::Builder& builder);

  /// `count` is an int64 scalar from 0 to `bound`.
  void define(int symbol, ir::Value count, const ir::Dim& bound);
  bool is_open(const ir::Dim& dim) const;
  bool is_open(const ir::Shape& shape) const;

  /// A node of `source`, on the values that stand for its operands.
  ir::Value add(const ir::Graph& source, const ir::Node& node, std::vector<ir::Value> operands);
  /// `x`, whose true shape is `from`, with the true shape `to`.
  ir::Value reshape(ir::Value x, const ir::Shape& from, const ir::Shape& to);

  /// Notes that a condition must hold with each count at its bound.
  void assume(ir::Condition condition);
  /// What the input shapes must satisfy for all that was built to be right and worthwhile.
  const std::vector<ir::Condition>& conditions() const { return conditions_.list(); }

 private:
  ir::Dim bound(const ir::Dim& dim) const { return dim.substitute(bounds_); }
  ir::Shape bound(ir::Shape shape) const;
  /// Whether it provably never shrinks as a count grows.
  bool grows(const ir::Dim& dim) const;
  ir::Value value_of(const ir::Dim& dim) const;
  /// The rank if there is none.
  int open_axis(const ir::Shape& shape) const;
  /// `x` with `filling` in its padding.
  ir::Value filled(ir::Value x, const ir::Shape& shape, double filling) const;

  ir::Value add_open(const ir::Node& node, std::span<const ir::Shape> shapes,
                     std::vector<ir::Value> operands);
  ir::Value concat(int axis, std::span<const ir::Shape> shapes, std::span<const ir::Value> parts);
  ir::Value gather(int axis, std::span<const ir::Shape> shapes, ir::Value data, ir::Value indices);

  ir::Builder& builder_;
  /// By symbol. One that is no count stands for itself.
  std::vector<ir::Dim> bounds_;
  std::map<int, ir::Value> counts_;
  ir::Conditions conditions_;
};

}  // namespace stoker::flow
