#include <algorithm>
#include <bit>

#include "base/math.h"
#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

constexpr int kThreads = 256;
/// Each query reads all the keys again, which more of them would do better to share.
constexpr int64_t kMostQueries = 16;

/// The lanes that share a key, eight columns to each.
int64_t lanes_of(const program::Stage& stage) {
  const Dim wider = max(stage.operands[1].shape[3], stage.operands[2].shape[3]);
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(wider.value() / 8));
}

Dim queries_of(const program::Stage& stage) {
  return ir::product(std::span(stage.epilogue.shape).first(3));
}

Kernel generate(const Site& site, const program::Stage& stage, int cluster) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const ir::Attention& op = *stage.as<ir::Attention>();
  const Shape& shape = stage.epilogue.shape;
  const Shape& keys = stage.operands[1].shape;
  writer.constant("kCluster", cluster);
  writer.constant("kLanes", lanes_of(stage));
  writer.constant("kGroupSize", keys[1] == shape[1] ? 1 : shape[1].value() / keys[1].value());
  writer.constant("kKeySize", keys[3].value());
  writer.constant("kValueSize", shape[3].value());
  writer.constant("kScale", fmt::format("float({})", op.scale));
  writer.constant("kCausal", stage.is_causal);
  writer.constant("kZeroesMaskedRows", op.zero_masked_rows);
  writer.integer(keys[2], "keys");
  writer.divisor(shape[1], "heads");
  writer.divisor(shape[2], "queries");
  const std::vector<int> runs = {1, 1, 1, 1};
  const bool is_biased = stage.operands.size() > 3;
  write_functor(writer, "Queries", {stage.operands[0], runs, 8});
  write_functor(writer, "Keys", {stage.operands[1], runs, 8});
  write_functor(writer, "Values", {stage.operands[2], runs, 8});
  if (is_biased) write_functor(writer, "Bias", {stage.operands[3], runs});
  write_functor(writer, "Out", {stage.epilogue, runs, 8});
  return writer.finish(
      "attention_few.cuh",
      fmt::format("FewQueries<Queries, Keys, Values, {}, Out, Params>(p).run()",
                  is_biased ? "Bias" : "None"),
      {.blocks = queries_of(stage) * cluster, .threads = kThreads, .cluster = cluster});
}

}  // namespace

void offer_few_queries(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  // An open number of queries may grow, and this kernel would then be far the slowest.
  if (stage == nullptr || stage->as<ir::Attention>() == nullptr ||
      !Dim(kMostQueries).is_at_least(stage->epilogue.shape[2]) || lanes_of(*stage) > 32) {
    return;
  }
  const int64_t vectors = site.typical(stage->operands[1].shape[2]) * lanes_of(*stage);
  for (int cluster = 1; cluster <= (site.target().has_wgmma ? 8 : 1); cluster *= 2) {
    const int64_t rounds = ceil_div(vectors, int64_t{4} * kThreads * cluster);
    const int64_t each =
        ceil_div(site.typical(queries_of(*stage)) * cluster, site.target().multiprocessors);
    const int64_t cycles = rounds * (400 + 700 * each) + 300 * each + (cluster > 1 ? 500 : 0);
    choices.push_back({fmt::format("few queries in {}", cluster), static_cast<double>(cycles),
                       [=] { return generate(site, *stage, cluster); }});
    if (rounds <= 1) break;
  }
}

}  // namespace stoker::cuda
