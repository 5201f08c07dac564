#pragma once

#include "engine/model_state.h"
#include "stoker/engine.h"

// From the user's ranges of shapes to the sizes that executables are compiled for.

namespace stoker::engine {

/// A profile in terms of the graph's symbols.
struct SizeRange {
  ir::Sizes min, opt, max;
  /// The symbols that the profile gives one value.
  Pins pins;
};

/// Records in `values` the symbols that `shape` gives input number `input`, skipping kOpen. Throws
/// if that contradicts the model or an earlier value.
void assign_symbols(const ir::Graph& graph, int input, const Shape& shape, Pins& values);

/// Axes that the profile doesn't mention stay open, with a typical size that the model takes.
/// Throws if the profile doesn't suit the model.
SizeRange size_range(const ir::Graph& graph, const Profile& profile);

/// The pins on which all ranges agree.
Pins common_pins(std::span<const SizeRange> ranges);

/// `opt`, then up to two valid sizes on each side of it, evenly spaced by volume out to the ends.
std::vector<ir::Sizes> size_classes(const ir::Graph& graph, const SizeRange& range);

/// The sum over symbols of the logarithms of their ratios.
double distance(const ir::Sizes& a, const ir::Sizes& b);

std::vector<Shape> shapes_at(const ir::Graph& graph, std::span<const ir::Port> ports,
                             const ir::Sizes& sizes);

/// The symbol that is the first axis of every input and output, and no other axis of one.
std::optional<int> batch_symbol(const ir::Graph& graph);

/// Whether the model takes inputs of these sizes.
bool is_valid(const ir::Graph& graph, const ir::Sizes& sizes);

}  // namespace stoker::engine
