#include "cpu/kernels/kernel.h"

#include "cpu/kernels/by_rows.h"
#include "cpu/kernels/rewrites.h"
#include "cpu/kernels/weights.h"

namespace stoker::cpu {
namespace {

bool computes_in_float32(DataType type) { return type == DataType::float32 || is_half(type); }

/// Whether it is a product of 8-bit operands that oneDNN takes.
bool multiplies_bytes(const program::Stage& stage) {
  const bool by_matrix = stage.as<ir::MatMul>() && stage.operands[1].shape.size() == 2;
  return (by_matrix || stage.as<ir::Conv>()) && is_8_bit(stage.operands[0].terms.back().type) &&
         stage.epilogue.terms.front().type == DataType::int32;
}

/// Some of oneDNN's convolutions pass their sums through float32. Past 2^24 that rounds them, which
/// shows only if they are an output as integers.
bool shows_long_sums(const Binding& binding, const program::Stage& stage) {
  const program::Expression& weights = stage.operands[1];
  const auto is_shown = [&](const program::Store& store) {
    const program::Buffer& buffer = binding.program.buffers[store.access.buffer];
    return buffer.kind == program::Buffer::Kind::output && buffer.type == DataType::int32;
  };
  return stage.as<ir::Conv>() && std::ranges::any_of(stage.epilogue.stores, is_shown) &&
         binding.count(weights, 1, weights.shape.size()) * UINT8_MAX * -INT8_MIN > 1 << 24;
}

/// Whether an anchor has a kernel of its own for this type and rank.
bool is_fast(const program::Stage& stage) {
  const program::Expression& first = stage.operands.front();
  const size_t rank = first.shape.size();
  if (stage.as<ir::Conv>() && (rank < 3 || rank > kMostSpatialAxes + 2)) return false;
  if (stage.as<ir::Pool>() && rank < 3) return false;
  const DataType type = first.terms.back().type;
  const auto* pool = stage.as<ir::Pool>();
  const bool picks_bytes = pool && pool->combine == ir::Combine::max && is_8_bit(type);
  return computes_in_float32(type) || multiplies_bytes(stage) || picks_bytes;
}

std::unique_ptr<Kernel> choose(const Binding& binding, const program::Stage& stage) {
  if (!stage.anchor) return make_map(binding, stage);
  if (const DataType type = stage.operands[0].terms.back().type; has_row_type(type)) {
    if (stage.as<ir::TopK>()) return make_top_k(binding, stage);
    if (stage.as<ir::Suppress>()) return make_suppression(binding, stage);
    if (stage.as<ir::PrefixScan>()) return make_prefix_scan(binding, stage);
    if (stage.as<ir::Scatter>()) return make_scatter(binding, stage);
    if (stage.as<ir::Reduce>() && !is_float(type)) return make_integer_reduction(binding, stage);
  }
  if (!is_fast(stage)) return make_fallback(binding, stage);
  if (stage.as<ir::Reduce>()) return make_reduction(binding, stage);
  if (stage.as<ir::Attention>()) return make_attention(binding, stage);
  if (stage.as<ir::Pool>()) return make_pool(binding, stage);
  if (stage.as<ir::Recurrence>()) return make_recurrence(binding, stage);
  if (stage.as<ir::Conv>()) {
    if (const auto product = as_product(stage, binding.sizes)) return choose(binding, *product);
  }
  if (multiplies_bytes(stage)) {
    return (shows_long_sums(binding, stage) ? make_fallback : make_convolution)(binding, stage);
  }
  if (stage.as<ir::Conv>()) {
    if (auto depthwise = try_depthwise(binding, stage)) return depthwise;
    if (auto winograd = try_winograd(binding, stage)) return winograd;
    if (auto linear = try_linear(binding, stage)) return linear;
    return make_convolution(binding, stage);
  }
  if (stage.as<ir::MatMul>()) {
    if (auto linear = try_linear(binding, stage)) return linear;
    const bool packs = stage.operands[1].shape.size() == 2 && key_of(binding, stage.operands[1]);
    return packs ? make_convolution(binding, stage) : make_product(binding, stage);
  }
  const bool by_rows = stage.as<ir::Softmax>() || stage.as<ir::Normalize>();
  return by_rows ? make_row_function(binding, stage) : make_fallback(binding, stage);
}

/// Softmax and Normalize work along rows. Along other axes, or rows too short to fill a vector,
/// they are faster spelled out.
bool accepts(const ir::Op& op, std::span<const ir::Type> operands) {
  constexpr int64_t kShortRow = 8;
  const ir::Type& x = operands.front();
  if (!computes_in_float32(x.element)) return false;
  const auto is_row = [&](const ir::Axes& axes) {
    const ir::Dim length = ir::product(std::span(x.shape).last(axes.size()));
    const bool is_short = length.is_constant() && length.value() < kShortRow;
    return !is_short && axes.front() + axes.size() == x.rank();
  };
  if (const auto* softmax = std::get_if<ir::Softmax>(&op)) return is_row({softmax->axis});
  if (const auto* normalize = std::get_if<ir::Normalize>(&op)) return is_row(normalize->axes);
  return true;
}

/// An operand is computed on the fly if each of its elements is read about once.
bool computes_operand(const ir::Graph& graph, ir::NodeId anchor, int operand) {
  const ir::Node& node = graph[anchor];
  if (operand != 0 || node.as<ir::Pool>()) return false;
  const auto* conv = node.as<ir::Conv>();
  const auto is_one = [](int64_t value) { return value == 1; };
  return conv == nullptr || std::ranges::all_of(conv->window.size, is_one);
}

}  // namespace

program::FusionRules fusion_rules() {
  return {.accepts = accepts, .computes_operand = computes_operand};
}

Kernels make_kernels(const Binding& binding, const program::Stage& stage) {
  Kernels kernels;
  if (ir::product(stage.epilogue.shape).evaluate(binding.sizes) == 0) return kernels;
  if (!is_spread(stage) || !is_fast(stage)) {
    kernels.push_back(choose(binding, stage));
    return kernels;
  }
  for (const program::Stage& phase : split_phases(stage, binding.sizes)) {
    kernels.push_back(choose(binding, phase));
  }
  return kernels;
}

}  // namespace stoker::cpu
