#pragma once

#include <functional>

#include "support/network.h"

// Valid graphs with open shapes, odd and empty sizes, views, shared values and every kind of
// anchor. Their values stay near unit size and depend smoothly on the inputs, so rounding stays
// small.

namespace stoker::testing {

/// Each number seeds one step that adds nodes. Any sublist is a recipe too, so failures shrink.
using Recipe = std::vector<uint32_t>;

Recipe draw_recipe(uint32_t seed);

struct RandomGraph {
  explicit RandomGraph(const Recipe& recipe);

  ir::Graph graph;
  /// Values for the symbols, and inputs of each of those sizes.
  std::vector<ir::Sizes> sizes;
  std::vector<std::vector<ir::Literal>> inputs;
};

/// What is wrong, or nothing. An exception is a fault too.
using Check = std::function<std::string(const RandomGraph& random)>;

/// Checks `count` graphs, or the seeds that STOKER_RANDOM_GRAPHS=COUNT or =FIRST+COUNT names.
/// Describes the first that fails, shrunk as far as it still fails, or gives nothing. Of the seeds,
/// it takes those that leave `shard` when divided by `shards`.
std::string find_fault(int count, const Check& check, int shard = 0, int shards = 1);

/// How two lists of a random graph's outputs differ, or nothing.
std::string difference(std::span<const ir::Literal> actual, std::span<const ir::Literal> expected,
                       Precision precision);

}  // namespace stoker::testing
