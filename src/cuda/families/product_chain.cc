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

std::optional<Link> link_of(const Site& site, const program::Stage& stage) {
  std::optional<WeightedProduct> product = WeightedProduct::of(site, stage);
  if (!product || product->conv != nullptr || !product->arithmetic.on_tensor_cores ||
      size_of(product->arithmetic.element) > 2 || product->input().plain() == nullptr ||
      site.buffer(*product->input().plain()).type != product->arithmetic.element) {
    return std::nullopt;
  }
  const int width = lane_width(site, stage.epilogue);
  if (width == 0 || product->columns % (int64_t{4} * width) != 0) return std::nullopt;
  return Link{std::move(*product), 0, width};
}

std::optional<Link> link_of(const Site& site, const program::Stage& before,
                            const program::Stage& stage) {
  std::optional<Link> link = link_of(site, stage);
  if (!link || link->product.input().shape != before.epilogue.shape) return std::nullopt;
  const auto store = std::ranges::find(before.epilogue.stores, *link->product.input().plain(),
                                       &program::Store::access);
  if (store == before.epilogue.stores.end()) return std::nullopt;
  link->handed = store->term;
  return link;
}

/// A product of the same input and the identity. It brings a chain's first operand to the registers
/// where no other product does, for a fraction of the chain's work.
WgmmaProblem passed_through(WgmmaProblem problem) {
  WeightedProduct& product = problem.sources[0].product;
  const int64_t size = product.columns = product.channels;
  std::vector<double> ones(size * size);
  for (int64_t i = 0; i < size; ++i) ones[i * size + i] = 1;
  product.weights = {.source = ir::Literal::from_floats(DataType::float32, {size, size}, ones),
                     .shape = {size, size},
                     .strides = {size, 1},
                     .type = product.weights.type};
  problem.epilogue = {product.input().shape, {{DataType::float32, program::Anchored{}}}};
  return problem;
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
void write_link(KernelWriter& writer, std::string_view name, const Link& link,
                std::optional<program::TermId> result, const std::string& weights_name,
                int64_t block_rows) {
  const WeightedProduct& product = link.product;
  writer.member(fmt::format(
      "struct {} {{ using Operand = {}; using Sum = {}; static constexpr int kColumns = {}; }};",
      name, product.arithmetic.operand_name(), product.arithmetic.sum_name(), product.columns));
  Weights weights = product.as_rows(product.columns, product.channels, product.channels);
  weights.interleave_rows = weights.interleave_depth = true;
  weights.lane_width = link.width;
  weights.block_rows = block_rows;
  writer.weights(std::move(weights), weights_name);
  write_functor(writer, name, {product.stage->epilogue, product.matrix_runs(), link.width, result});
}

struct Chain {
  WgmmaProblem first;
  Link second;
  std::optional<Link> third;
  /// The sums that stand in for a norm after the third.
  const program::Stage* moments_out;

  int64_t third_columns() const { return third ? third->product.columns : 0; }
  int64_t third_bytes() const {
    return third ? third_columns() * kChunk * third->element_size() : 0;
  }
};

std::string write_chain(KernelWriter& writer, const Chain& chain) {
  const std::optional<Link>& third = chain.third;
  write_link(writer, "Second", chain.second, third ? std::optional(third->handed) : std::nullopt,
             "second_weights", kChunk);
  writer.constant("kThirdBytes", chain.third_bytes());
  writer.constant("kThirdWritesMoments", chain.moments_out != nullptr);
  if (!third) {
    writer.alias("Third", "Second");
    return "ChainFinish<Out, Second, None, Params>";
  }
  std::optional<program::TermId> normed;
  if (chain.moments_out != nullptr) {
    normed = handed_term(*third->product.stage, chain.moments_out->operands[0]);
    writer.address(chain.moments_out->epilogue.stores[0].access.buffer, 0, "third_moments");
  }
  write_link(writer, "Third", *third, normed, "third_weights", chain.third_columns());
  return "ChainFinish<Out, Second, Third, Params>";
}

void offer(const Site& site, const Chain& chain, Choices& choices) {
  const auto& [first, second, third, moments_out] = chain;
  if (first.feeding.is_paired || first.feeding.width != second.vector() ||
      second.product.columns % kChunk != 0 ||
      (third ? third->vector() != second.width : moments_out != nullptr)) {
    return;
  }
  const program::Expression& epilogue = second.product.stage->epilogue;
  const int64_t depth_bytes = second.product.channels * second.element_size();
  const int64_t chunks = second.product.columns / kChunk;
  const int64_t step_bytes = kChunk * depth_bytes + chain.third_bytes();
  const int64_t chunk_cycles =
      step_bytes / 64 + 400 + 24 * std::min<int64_t>(std::ssize(epilogue.terms), 12);
  // Beside the two products' operands and sums, a thread has two chunks of the epilogue's inputs.
  const int inputs =
      fetched_registers(site, epilogue, second.width, 1).inputs * kChunk / 2 / second.width;
  WgmmaProblem problem = first;
  problem.result = second.handed;
  problem.sequel = {
      .name = "chain",
      .header = "wgmma_chain.cuh",
      .write = [=](KernelWriter& writer) { return write_chain(writer, chain); },
      .columns = static_cast<int>(second.product.channels),
      .registers = static_cast<int>(depth_bytes / 8 + chain.third_columns() / 2 + 48 +
                                    std::max(inputs, second.width == 16 ? 32 : 0)),
      .steps = chunks,
      .step_bytes = step_bytes,
      .staged_bytes = staged_bytes(site, epilogue) +
                      (third ? staged_bytes(site, third->product.stage->epilogue) : 0),
      .cost = static_cast<double>(chunks * chunk_cycles + 4 * chain.third_columns())};
  offer_wgmma(site, problem, choices);
}

}  // namespace

void offer_product_chain(const Site& site, Choices& choices) {
  std::span<const program::Stage> stages = site.step.stages;
  const program::Stage* moments_out =
      stages.back().as<ir::Reduce>() != nullptr ? &stages.back() : nullptr;
  if (moments_out != nullptr) stages = stages.first(stages.size() - 1);
  // The first product may have several stages.
  size_t count = 1;
  while (count < stages.size() && !link_of(site, stages[count - 1], stages[count])) ++count;
  if (count >= stages.size() || count + 2 < stages.size()) return;
  const std::optional<WgmmaProblem> first = WgmmaProblem::of(site, stages.first(count));
  if (!first || first->moments_out != nullptr || first->is_gated ||
      first->sources[0].is_grouped() || first->sources[0].is_in_pieces() ||
      reads_own_results(site.step, stages.subspan(count))) {
    return;
  }
  const Link next = link_of(site, stages[count - 1], stages[count]).value();
  if (count + 2 == stages.size()) {
    if (const std::optional<Link> third = link_of(site, stages[count], stages[count + 1]))
      offer(site, {*first, next, third, moments_out}, choices);
    return;
  }
  offer(site, {*first, next, std::nullopt, moments_out}, choices);
  // A wide product between narrow tensors is the second of three.
  const std::optional<Link> wide = link_of(site, stages[count - 1]);
  if (wide && wide->product.arithmetic.is_half() && first->sources.size() == 1 &&
      wide->product.channels < wide->product.columns && wide->product.channels <= 256) {
    offer(site, {passed_through(*first), *wide, next, moments_out}, choices);
  }
}

}  // namespace stoker::cuda
