#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

constexpr int kThreads = 128;

Kernel generate(const Site& site, const program::Expression& code, int width, int repeats) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const Dim row_vectors = ir::ceil_div(code.shape.back(), width);
  const Dim vectors = ir::product({code.shape.begin(), code.shape.end() - 1}) * row_vectors;
  writer.constant("kRepeats", repeats);
  writer.integer(vectors, "vectors");
  writer.divisor(row_vectors, "row_vectors");
  write_functor(writer, "Out", {code, {static_cast<int>(code.shape.size()) - 1, 1}, width});
  return writer.finish("pointwise.cuh", "pointwise<Out>(p)",
                       {ir::ceil_div(vectors, kThreads * repeats), kThreads});
}

}  // namespace

void offer_pointwise(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr || stage->anchor) return;
  const program::Expression code = program::coalesced(stage->epilogue);
  int width = natural_width(site, code);
  while (width > 1 && width / 2 >= site.typical(code.shape.back())) width /= 2;
  const bool is_large =
      site.typical(ir::product(code.shape)) > int64_t{4096} * width * site.target().multiprocessors;
  const int repeats = is_large ? 4 : 1;
  choices.push_back({fmt::format("pointwise x{}", width), 0,
                     [=] { return generate(site, code, width, repeats); }});
}

}  // namespace stoker::cuda
