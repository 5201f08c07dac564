#include <algorithm>

#include "cuda/families/wgmma_problem.h"

namespace stoker::cuda {
namespace {

/// See kernels/wgmma_chain.cuh.
constexpr int kChunk = 64;

/// A product that takes its left operand from the results of the stage before it.
struct Link {
  WeightedProduct product;
  /// The term of that stage that it takes, and how many results a lane finishes at once.
  program::TermId handed;
  int width;

  int64_t element_size() const { return static_cast<int64_t>(size_of(product.arithmetic.element)); }
  /// How many elements make a vector of its left operand.
  int vector() const { return static_cast<int>(16 / element_size()); }
};

std::optional<Link> link_of(const Site& site, const program::Stage& before,
                            const program::Stage& stage) {
  std::optional<WeightedProduct> product = WeightedProduct::of(site, stage);
  if (!product || product->conv != nullptr || !product->arithmetic.on_tensor_cores ||
      size_of(product->arithmetic.element) > 2 || product->input().shape != before.epilogue.shape ||
      product->input().plain() == nullptr) {
    return std::nullopt;
  }
  const program::Access& input = *product->input().plain();
  const auto store = std::ranges::find(before.epilogue.stores, input, &program::Store::access);
  const int width = lane_width(site, stage.epilogue);
  if (store == before.epilogue.stores.end() ||
      site.buffer(input).type != product->arithmetic.element || width == 0 ||
      product->columns % (int64_t{4} * width) != 0)
    return std::nullopt;
  return Link{std::move(*product), store->term, width};
}

/// Whether an epilogue loads what the same step writes, which other threads may not have done yet.
bool reads_own_results(const program::Step& step, std::span<const program::Stage> stages) {
  const std::vector<program::BufferId> written = writes(step);
  return std::ranges::any_of(stages, [&](const program::Stage& stage) {
    return std::ranges::any_of(stage.epilogue.terms, [&](const program::Term& term) {
      const auto* load = term.as<program::Load>();
      return load != nullptr && std::ranges::binary_search(written, load->access.buffer);
    });
  });
}

/// Declares `P::NAME`, and the functor of that name.
void write_link(KernelWriter& writer, std::string_view name, const Link& link, const Link* next,
                std::string weights_name, int64_t block_rows) {
  const WeightedProduct& product = link.product;
  writer.member(fmt::format(
      "struct {} {{ using Operand = {}; using Sum = {}; static constexpr int kColumns = {}; }};",
      name, product.arithmetic.operand_name(), product.arithmetic.sum_name(), product.columns));
  Weights weights = product.as_rows(product.columns, product.channels, product.channels);
  weights.interleave_rows = weights.interleave_depth = true;
  weights.lane_width = link.width;
  weights.block_rows = block_rows;
  writer.weights(std::move(weights), weights_name);
  Functor functor{product.stage->epilogue, product.matrix_runs(), link.width};
  if (next != nullptr) functor.result = next->handed;
  write_functor(writer, name, std::move(functor));
}

}  // namespace

void offer_product_chain(const Site& site, Choices& choices) {
  // The first product may have several stages. It is the last of them that counts here.
  std::span<const program::Stage> stages = site.step.stages;
  size_t count = 1;
  while (count < stages.size() && !link_of(site, stages[count - 1], stages[count])) ++count;
  if (count == stages.size() || count + 2 < stages.size()) return;
  std::optional<WgmmaProblem> problem = WgmmaProblem::of(site, stages.first(count));
  stages = stages.subspan(count - 1);
  const std::optional<Link> second = link_of(site, stages[0], stages[1]);
  const std::optional<Link> third =
      stages.size() == 3 ? link_of(site, stages[1], stages[2]) : std::nullopt;
  if (!problem || !second || problem->moments_out != nullptr || problem->is_gated ||
      (stages.size() == 3 && (!third || third->vector() != second->width)) ||
      problem->sources[0].is_grouped() || problem->sources[0].is_in_pieces() ||
      problem->feeding.is_paired || problem->feeding.width != second->vector() ||
      second->product.columns % kChunk != 0 || reads_own_results(site.step, stages.subspan(1))) {
    return;
  }
  const int64_t depth_bytes = second->product.channels * second->element_size();
  const int64_t third_columns = third ? third->product.columns : 0;
  const int64_t third_bytes = third ? third_columns * kChunk * third->element_size() : 0;
  const int64_t chunks = second->product.columns / kChunk;
  const int64_t step_bytes = kChunk * depth_bytes + third_bytes;
  const auto write = [=](KernelWriter& writer) {
    write_link(writer, "Second", *second, third ? &*third : nullptr, "second_weights", kChunk);
    if (third) {
      write_link(writer, "Third", *third, nullptr, "third_weights", third_columns);
    } else {
      writer.alias("Third", "Second");
    }
    writer.constant("kThirdBytes", third_bytes);
    return fmt::format("ChainFinish<Out, Second, {}, Params>", third ? "Third" : "None");
  };
  const int64_t chunk_cycles = step_bytes / 64 + 300 + 24 * std::ssize(stages[1].epilogue.terms);
  problem->result = second->handed;
  problem->sequel = {.name = "chain",
                     .header = "wgmma_chain.cuh",
                     .write = write,
                     .columns = static_cast<int>(second->product.channels),
                     .registers = static_cast<int>(depth_bytes / 8 + third_columns / 2 + 80),
                     .steps = chunks,
                     .step_bytes = step_bytes,
                     .staged_bytes = staged_bytes(site, stages[1].epilogue) + (third ? staged_bytes(site, stages[2].epilogue) : 0),
 .cost = static_cast<double>(chunks * chunk_cycles + 4 * third_columns)};
  offer_wgmma(site, *problem, choices);
}

}  // namespace stoker::cuda
