#pragma once

#include <list>

#include "engine/engine_state.h"

namespace stoker::engine {

/// Everything about a run that its input shapes decide.
struct Binding {
  std::vector<Shape> input_shapes;
  Problem problem;
  /// Both are null if the engine has pieces.
  const program::Executable* executable;
  std::unique_ptr<program::Plan> plan;
};

/// A context's bindings for the shapes that it met last.
class PlanCache {
 public:
  PlanCache(const Engine::State& engine, program::Workspace& workspace)
      : engine_(engine), workspace_(workspace) {}

  /// A hit allocates nothing. The result is valid until the next call.
  const Binding& find(std::span<const Tensor> inputs);
  const Binding& find(std::span<const Shape> shapes);

  /// The binding that was found last, if any.
  const Binding* latest() const { return bindings_.empty() ? nullptr : &bindings_.front(); }

 private:
  static constexpr size_t kCapacity = 64;

  template <class Item, class ShapeOf>
  const Binding& find(std::span<const Item> items, ShapeOf shape_of);
  Binding bind(std::vector<Shape> shapes) const;

  const Engine::State& engine_;
  program::Workspace& workspace_;
  /// The most recently used comes first.
  std::list<Binding> bindings_;
};

}  // namespace stoker::engine
