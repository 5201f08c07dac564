#pragma once

#include <functional>
#include <memory>

#include "flow/script.h"

namespace stoker::flow {

/// A dense tensor in a machine's memory.
struct Array {
  std::shared_ptr<void> memory;
  std::vector<int64_t> shape;
  size_t bytes = 0;
};

/// Where a script's pieces run. It does its work in the order in which that is asked for.
class Machine {
 public:
  virtual ~Machine() = default;
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// Waits for an int64 in the machine's memory.
  virtual int64_t read(const void* address) = 0;
  virtual void run(int piece, const ir::Sizes& sizes, std::span<const Array> inputs,
                   std::span<const Array> outputs) = 0;
};

/// Runs `graph` by its script and returns its outputs, which may share memory with each other and
/// with the inputs. `sizes` has the symbols that the inputs' shapes give.
std::vector<Array> perform(const ir::Graph& graph, const Script& script, ir::Sizes sizes,
                           std::span<const Array> inputs, Machine& machine);

/// Some way to get the outputs of a script's piece on the host.
using EvaluatePiece = std::function<std::vector<ir::Literal>(
    int piece, const ir::Sizes& sizes, const std::vector<ir::Literal>& inputs)>;

/// `perform` on host tensors.
std::vector<ir::Literal> evaluate(const ir::Graph& graph, const Script& script,
                                  std::span<const ir::Literal> inputs, const EvaluatePiece& each);

/// reference::evaluate for a graph that may have control nodes.
std::vector<ir::Literal> evaluate(const ir::Graph& graph, std::span<const ir::Literal> inputs);

}  // namespace stoker::flow
