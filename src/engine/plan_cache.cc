#include "engine/plan_cache.h"

namespace stoker::engine {

template <class Item, class ShapeOf>
const Binding& PlanCache::find(std::span<const Item> items, ShapeOf shape_of) {
  const auto found = std::ranges::find_if(bindings_, [&](const Binding& binding) {
    return std::ranges::equal(items, binding.input_shapes, {}, shape_of);
  });
  if (found != bindings_.end()) {
    bindings_.splice(bindings_.begin(), bindings_, found);
  } else {
    std::vector<Shape> shapes(items.size());
    std::ranges::transform(items, shapes.begin(), shape_of);
    bindings_.push_front(bind(std::move(shapes)));
    if (bindings_.size() > kCapacity) bindings_.pop_back();
  }
  return bindings_.front();
}

const Binding& PlanCache::find(std::span<const Tensor> inputs) {
  return find(inputs, &Tensor::shape);
}

const Binding& PlanCache::find(std::span<const Shape> shapes) {
  return find(shapes, std::identity());
}

Binding PlanCache::bind(std::vector<Shape> shapes) const {
  Binding binding{.problem = engine_.pose(shapes)};
  binding.input_shapes = std::move(shapes);
  if (engine_.pieces) return binding;  // Each piece is bound when a run reaches it.

  binding.executable = &engine_.executables.for_sizes(binding.problem.sizes);
  binding.plan = binding.executable->bind(binding.problem.sizes, workspace_);
  return binding;
}

}  // namespace stoker::engine
