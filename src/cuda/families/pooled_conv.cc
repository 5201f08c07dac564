#include "cuda/families/pooled_conv.h"

#include "cuda/codegen/window.h"

namespace stoker::cuda {

std::optional<PooledConv> PooledConv::of(const Site& site) {
  const std::vector<program::Stage>& stages = site.step.stages;
  const ir::Pool* pool = stages.size() == 2 ? stages[1].as<ir::Pool>() : nullptr;
  if (stages.size() != (pool != nullptr ? 2 : 1) || site.settings.is_wide) return std::nullopt;
  std::optional<WeightedProduct> product = WeightedProduct::of(site, stages[0]);
  if (!product || !product->is_planar() || product->conv->groups != 1 ||
      !product->arithmetic.is_half() || product->taps == 1) {
    return std::nullopt;
  }
  if (pool == nullptr)
    return PooledConv{std::move(*product), nullptr, {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}};
  if (pool->combine != ir::Combine::max || !ir::is_static(pool->window.before) ||
      pool->window.dilation != std::vector<int64_t>{1, 1}) {
    return std::nullopt;
  }
  return PooledConv{std::move(*product), &stages[1], pool->window};
}

void PooledConv::write(KernelWriter& writer) const {
  describe_plane(writer, window(), product.input().shape, product.stage->epilogue.shape);
  for (const int axis : {0, 1}) {
    const std::string letter = axis == 0 ? "Y" : "X";
    writer.constant("kPool" + letter, pool.size[axis]);
    writer.constant("kPoolStride" + letter, pool.stride[axis]);
    writer.constant("kPoolBefore" + letter, pool.before[axis].value());
    writer.integer(final_shape()[axis + 1], axis == 0 ? "pooled_height" : "pooled_width");
  }
  writer.alias("Operand", product.arithmetic.operand_name());
  writer.integer(product.columns, "columns");
  if (pooled != nullptr) write_functor(writer, "Pooled", {pooled->epilogue, {1, 1, 1, 1}, 8});
}

}  // namespace stoker::cuda
