#include <algorithm>

#include "base/math.h"
#include "cuda/families/attention_problem.h"
#include "cuda/families/wgmma_problem.h"

namespace stoker::cuda {
namespace {

/// Where each head's queries, keys and values are among the product's columns, if they are evenly
/// spaced, and each sequence has rows of its own.
std::optional<Sequel::Heads> find_heads(const WgmmaProblem& product,
                                        const AttentionProblem& attention) {
  const program::Access& stored = product.epilogue.stores[0].access;
  const std::vector<program::Expression>& operands = attention.stage->operands;
  const Dim columns = product.product().columns;
  const Shape& shape = operands[0].shape;
  const program::Affine& first = operands[0].plain()->index;
  const Dim slice_step = operands[1].plain()->index.offset;
  const Dim column_step = attention.heads == 1 ? shape[3] : first.strides[1];
  if (stored.index != program::Affine::dense(product.epilogue.shape) ||
      !ir::is_static(Shape{shape[1], shape[2], slice_step, column_step}) ||
      shape[0] * shape[2] != product.product().rows || 3 * shape[1] * shape[3] != columns ||
      !(slice_step == shape[3] ? column_step == 3 * shape[3] || shape[1] == 1
                               : column_step == shape[3] && 3 * slice_step == columns)) {
    return std::nullopt;
  }
  for (int i = 0; i < 3; ++i) {
    const program::Access& access = *operands[i].plain();
    const Shape strides = {shape[2] * columns, column_step, columns, 1};
    if (operands[i].shape != shape || access.buffer != stored.buffer ||
        access.index.offset != i * slice_step)
      return std::nullopt;
    for (int axis = 0; axis < 4; ++axis) {
      if (shape[axis] != 1 && access.index.strides[axis] != strides[axis]) return std::nullopt;
    }
  }
  return Sequel::Heads{shape[2].value(), shape[1].value(), column_step.value(), slice_step.value()};
}

}  // namespace

void offer_projected_attention(const Site& site, Choices& choices) {
  const std::span<const program::Stage> stages = site.step.stages;
  if (stages.size() < 2 || stages.back().as<ir::Attention>() == nullptr) return;
  std::optional<WgmmaProblem> problem = WgmmaProblem::of(site, stages.first(stages.size() - 1));
  const AttentionProblem attention(site, stages.back());
  if (!problem || problem->product().conv != nullptr || problem->moments_out != nullptr ||
      problem->is_gated || problem->feeding.is_paired || problem->epilogue.stores.size() != 1 ||
      !attention.arithmetic.is_half() ||
      problem->product().arithmetic.element != attention.arithmetic.element ||
      (attention.key_size != 32 && attention.key_size != 64)) {
    return;
  }
  const std::optional<Sequel::Heads> heads = find_heads(*problem, attention);
  if (!heads || heads->rows == 0) return;
  program::Stage rest = stages.back();
  rest.operands.erase(rest.operands.begin(), rest.operands.begin() + 3);
  if (std::ranges::count(reads(program::Step{{rest}}), problem->epilogue.stores[0].access.buffer) >
      0)
    return;
  const auto keys = static_cast<int>(std::max<int64_t>(round_up(heads->rows, 16), 32));
  problem->sequel = {
      .name = "attending",
      .header = "wgmma_attend.cuh",
      .write =
          [=](KernelWriter& writer) {
            return fmt::format("AttendingFinish<Out, {}, Params>", attention.write(writer, keys));
          },
      .columns = 3 * attention.key_size,
      .registers = 32 + (attention.has_row_bias() ? keys : keys / 2),
      .row_bytes = int64_t{3} * 128,
      .staged_bytes = staged_bytes(site, stages.back().epilogue) +
                      (attention.is_biased() ? staged_bytes(site, stages.back().operands[3]) : 0),
      .cost = 600.0 + 8 * keys,
      .heads = heads};
  offer_wgmma(site, *problem, choices);
}

}  // namespace stoker::cuda
