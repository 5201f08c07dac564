#include "cpu/simd/depthwise.h"

#include "cpu/kernels/bias.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/rewrites.h"
#include "cpu/kernels/tiling.h"
#include "cpu/kernels/weights.h"

namespace stoker::cpu {
namespace {

/// A task takes a band of lines.
class Depthwise final : public Kernel {
 public:
  Depthwise(const Binding& binding, const program::Stage& stage, const Geometry& whole,
            const Biased& epilogue)
      : input_(binding, stage.operands[0], Order::last_axis),
        epilogue_(binding, epilogue.rest, Order::last_axis),
        bias_(epilogue.bias),
        floor_(epilogue.floor),
        bands_(cut_bands(whole, band_grain(whole, {whole.features, whole.features}), {1, 1},
                         binding.team)) {
    const program::Expression weights = features_last(stage.operands[1]);
    const Evaluator source(binding, weights, Order::last_axis);
    weights_ = binding.weights.floats(*key_of(binding, weights), source.count(), [&](float* data) {
      binding.team.parallel_for(
          1, [&](int64_t, Worker& worker) { source.run(worker, Range{0, source.count()}, data); });
    });
  }

  void run(Team& team) override {
    team.parallel_for(std::ssize(bands_),
                      [this](int64_t task, Worker& worker) { run_band(worker, bands_[task]); });
  }

  std::string name() const override { return "depthwise"; }

 private:
  void run_band(Worker& worker, const Band& band) const {
    const Geometry& geometry = band.geometry;
    const Range channels{0, geometry.channels};
    const Matrix in = input_.read(worker, {band.inputs, channels},
                                  worker.take(band.inputs.count, channels.count));
    const Matrix out = epilogue_.destination(worker, {band.outputs, channels},
                                             worker.take(band.outputs.count, channels.count));
    const Axis& across = geometry.axes.back();
    const Axis down = geometry.axes.size() > 1 ? geometry.axes[0] : Axis{1, 1, 1, 1, 1, 0};
    for (int64_t line = 0; line < geometry.images * down.output; ++line) {
      const auto [first_tap, taps] = down.taps_inside(line % down.output);
      const int64_t top = line / down.output * down.input + down.origin(line % down.output) +
                          first_tap * down.dilation;
      simd::convolve({.in = in.part({{taps > 0 ? top * across.input : 0, across.input}, channels}),
                      .lines = taps,
                      .pitch = down.dilation * across.input * in.row_stride,
                      .weights = weights_ + first_tap * across.size * channels.count,
                      .size = across.size,
                      .stride = across.stride,
                      .before = across.before,
                      .bias = bias_,
                      .floor = floor_,
                      .out = out.part({{line * across.output, across.output}, channels})});
    }
    epilogue_.run(worker, {band.outputs, channels}, out);
  }

  Evaluator input_, epilogue_;
  const float *weights_, *bias_;
  float floor_;
  std::vector<Band> bands_;
};

}  // namespace

std::unique_ptr<Kernel> try_depthwise(const Binding& binding, const program::Stage& stage) {
  const ir::Conv& conv = *stage.as<ir::Conv>();
  const std::vector<int64_t> in = binding.extents(stage.operands[0]);
  const Geometry whole{in.front(), in.back(), binding.extents(stage.epilogue).back(), conv.groups,
                       axes_of(stage, conv.window, binding.sizes)};
  const Axis& across = whole.axes.back();
  if (whole.groups != whole.channels || whole.groups != whole.features || whole.axes.size() > 2 ||
      whole.depth() == 0 || across.dilation != 1 ||
      !simd::has_depthwise(across.size, across.stride) || !key_of(binding, stage.operands[1])) {
    return nullptr;
  }
  return std::make_unique<Depthwise>(binding, stage, whole,
                                     take_bias_and_relu(binding, stage.epilogue));
}

}  // namespace stoker::cpu
