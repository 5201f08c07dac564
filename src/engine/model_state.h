#pragma once

#include "builder/builder.h"
#include "stoker/model.h"

namespace stoker {

struct Model::State {
  ir::Graph graph;
  std::vector<TensorInfo> inputs, outputs;
  /// By input, if the file states a usual extent for each open axis.
  std::vector<Shape> stated_shapes;
};

namespace engine {

/// For each of a graph's symbols, its one value or kOpen.
using Pins = std::vector<int64_t>;

/// Each pinned symbol's value, and each other symbol itself.
std::vector<ir::Dim> substitution(const Pins& pins);

Model make_model(ir::Graph graph, std::vector<Shape> stated_shapes = {});

/// Adds the graph's nodes to `builder`, with these values for its inputs, and returns its outputs.
std::vector<ir::Value> replay(const ir::Graph& graph, std::span<const ir::Value> inputs,
                              ir::Builder& builder);

std::vector<TensorInfo> describe(const ir::Graph& graph, std::span<const ir::Port> ports,
                                 const Pins& pins);

/// Throws, listing the inputs, if none has this name.
int input_index(const ir::Graph& graph, std::string_view name);

/// Throws unless `tensor` has the type of `port`, whose `role` is "Input" or "Output".
void check_type(std::string_view role, const TensorInfo& port, const Tensor& tensor);

/// The tensors in the order of the model's inputs. Throws on a wrong, repeated or missing name.
std::vector<Tensor> in_input_order(const Model& model, const NamedTensors& tensors);

}  // namespace engine
}  // namespace stoker
