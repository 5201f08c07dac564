#include "cuda/codegen/window.h"
#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

constexpr int kThreads = 128;

Kernel generate(const Site& site, const program::Stage& stage) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const ir::Pool& pool = *stage.as<ir::Pool>();
  const program::Expression& in = stage.operands[0];
  const Shape& shape = stage.epilogue.shape;
  const int width = natural_width(site, in);
  const Dim pixels = ir::product({shape.begin(), shape.end() - 1});
  const Dim row_vectors = ir::ceil_div(shape.back(), width);
  writer.constant("kIsPlanar", contiguous_axis(in) + 1 < shape.size());
  writer.integer(pixels * row_vectors, "vectors");
  writer.divisor(pixels, "pixels");
  writer.divisor(row_vectors, "row_vectors");
  write_window(writer, pool.window, {}, in.shape, shape);
  write_functor(writer, "In", {in, std::vector<int>(shape.size(), 1), width});
  write_functor(writer, "Out", {stage.epilogue, {static_cast<int>(shape.size()) - 1, 1}, width});
  return writer.finish("pool.cuh",
                       fmt::format("pool<{}, Window, In, Out>(p)", combine_name(pool.combine)),
                       {ir::ceil_div(pixels * row_vectors, kThreads), kThreads});
}

}  // namespace

void offer_pool(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr || stage->as<ir::Pool>() == nullptr) return;
  choices.push_back({"pool", 0, [=] { return generate(site, *stage); }});
}

}  // namespace stoker::cuda
