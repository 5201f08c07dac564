#pragma once

#include "ir/graph.h"

// Which tensors of a float model are worth storing in 8 bits.

namespace stoker::engine {

/// A tensor that products read, through any views.
struct Candidate {
  std::string name;
  ir::NodeId node;
  std::vector<ir::NodeId> products;
  /// Why those stay in floats whatever the data, or empty.
  std::string_view obstacle;
  /// If no value can be negative, the codes are unsigned and twice as fine.
  bool is_unsigned = false;

  DataType code_type() const { return is_unsigned ? DataType::uint8 : DataType::int8; }
  /// The value of one code, for a scale as in Scales.
  float step(float scale) const;
};

/// Each product of the graph is in just one. They are in the order of their first products.
std::vector<Candidate> find_candidates(const ir::Graph& graph);

/// The obstacle of a product whose input the model itself quantises.
inline constexpr std::string_view kAlreadyQuantized = "the model quantises it itself";

/// Whether any product has that obstacle.
bool quantizes_itself(const ir::Graph& graph);

/// The first control node, or else the graph's size. Only what precedes it is calibrated.
ir::NodeId end_of_straight_part(const ir::Graph& graph);

}  // namespace stoker::engine
