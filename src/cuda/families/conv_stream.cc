#include <algorithm>
#include <bit>

#include "base/math.h"
#include "cuda/families/pooled_conv.h"

namespace stoker::cuda {
namespace {

/// See kernels/conv_stream.cuh. The pixels that one instruction takes, and the blocks that a
/// multiprocessor has registers for.
constexpr int64_t kPixels = 64;
constexpr int kResident = 3;

/// The convolution's epilogue over (channel, pixel), if it treats all pixels alike.
std::optional<program::Expression> by_channel(program::Expression code) {
  code.stores[0].access.index.strides.assign(4, 0);
  for (program::Affine* index : code.indices()) {
    if (std::ranges::count(std::span(index->strides).first(3), Dim(0)) != 3) return std::nullopt;
    index->strides = {index->strides[3], 0};
  }
  code.shape = {code.shape[3], 8};
  return code;
}

struct Plan {
  explicit Plan(const PooledConv& conv) {
    const ir::Window& pool = conv.pool;
    row_steps = ceil_div(conv.window().size[1], 4);
    steps = conv.window().size[0] * row_steps;
    strip = (kPixels - pool.size[1]) / pool.stride[1] + 1;
    // Even strips load no more than they must.
    const Dim& width = conv.final_shape()[2];
    if (width.is_constant() && width.value() > 0 && strip > 0)
      strip = ceil_div(width.value(), ceil_div(width.value(), strip));
    blocks = conv.final_shape()[0] * ir::ceil_div(width, std::max<int64_t>(strip, 1)) *
             ceil_div(conv.product.columns, 64);
  }

  int64_t row_steps, steps, strip;
  /// For each band of rows.
  Dim blocks;
};

Kernel generate(const Site& site, const PooledConv& conv, const Plan& plan, int64_t bands) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const WeightedProduct& product = conv.product;
  const ir::Window& window = conv.window();
  conv.write(writer);
  const int64_t new_rows = conv.pool.stride[0] * window.stride[0];
  const int64_t batches =
      ceil_div((conv.pool.size[0] - 1) * window.stride[0] + window.size[0], new_rows);
  const int64_t ring_rows = std::bit_ceil<uint64_t>((batches + 1) * new_rows);
  const int64_t row_pitch = 16 * kPixels + 32 * plan.row_steps;
  writer.constant("kPixels", kPixels);
  writer.constant("kStrip", plan.strip);
  writer.constant(
      "kInputPixels",
      2 * ((plan.strip - 1) * conv.pool.stride[1] + conv.pool.size[1] - 1) + 4 * plan.row_steps);
  writer.constant("kRowSteps", plan.row_steps);
  writer.constant("kLead", batches - 1);
  writer.constant("kRingRows", ring_rows);
  writer.constant("kRowPitch", row_pitch);
  writer.divisor(ceil_div(product.columns, 64), "column_tiles");
  writer.divisor(ir::ceil_div(conv.final_shape()[2], plan.strip), "strips");

  const int64_t pitch = round_up(16 * plan.steps, 32);
  Weights weights = product.as_rows(round_up(product.columns, 64), pitch, 4);
  weights.packed_strides[1] = 16 * plan.row_steps;
  weights.interleave_depth = true;
  writer.constant("kWeightPitch", pitch);
  writer.weights(std::move(weights), "weights");
  write_functor(writer, "In", product.arithmetic.operand(product.input(), {1, 1, 1, 1}, 4));
  write_functor(writer, "Out", {by_channel(product.stage->epilogue).value(), {1, 1}, 8});

  // The number of bands is an argument, so that trying several takes one compilation.
  writer.set_sizes(KernelWriter::Sizes::passed);
  const Dim band = max(ir::ceil_div(conv.final_shape()[1], bands), 1);
  const Dim count = ir::ceil_div(conv.final_shape()[1], band);
  writer.integer(band, "band");
  writer.divisor(count, "bands");
  return writer.finish(
      "conv_stream.cuh", "StreamConv<In, Out, Pooled, Params>::run(p)",
      {.blocks = plan.blocks * count,
       .threads = 128,
       .shared_bytes = static_cast<int>(2 * ring_rows * row_pitch + 2 * kPixels * 144),
       .resident = kResident});
}

}  // namespace

void offer_stream_conv(const Site& site, Choices& choices) {
  const std::optional<PooledConv> conv = PooledConv::of(site);
  if (!conv || conv->pooled == nullptr || !site.target().has_wgmma) return;
  const ir::Window& window = conv->window();
  const int64_t shared_rows = conv->pool.size[0] - conv->pool.stride[0];
  const Plan plan(*conv);
  if (conv->product.channels > 4 || window.stride[1] != 2 ||
      window.dilation != std::vector<int64_t>{1, 1} || plan.steps > 16 || conv->pool.size[1] > 4 ||
      shared_rows < 0 || shared_rows > 1 || conv->pool.stride[0] * window.stride[0] > 4 ||
      conv->product.stage->epilogue.stores.size() != 1 ||
      !by_channel(conv->product.stage->epilogue)) {
    return;
  }
  const int64_t height = site.typical(conv->final_shape()[1]);
  const int64_t row_cycles = plan.steps * kPixels / 2 + 100;
  for (const int64_t bands : {1, 2, 3, 4, 6, 8, 14, 28, 56, 128}) {
    const int64_t rows = ceil_div(height, bands) * conv->pool.stride[0] + shared_rows;
    const int64_t each = ceil_div(site.typical(plan.blocks) * std::min(bands, height),
                                  site.target().multiprocessors);
    const int64_t cycles = std::max(each * rows * row_cycles,
                                    ceil_div(each, kResident) * (2 * rows * row_cycles + 1500));
    choices.push_back({fmt::format("stream in {} bands", bands), static_cast<double>(cycles),
                       [=] { return generate(site, *conv, plan, bands); }});
    if (bands >= height) break;
  }
}

}  // namespace stoker::cuda
