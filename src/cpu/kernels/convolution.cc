#include <fmt/core.h>

#include "cpu/kernels/bias.h"
#include "cpu/kernels/blocks.h"

namespace stoker::cpu {
namespace {

Geometry geometry_of(const Binding& binding, const program::Stage& stage) {
  const program::Expression& input = stage.operands[0];
  const size_t rank = input.shape.size();
  Geometry geometry{.images = binding.count(input, 0, rank - 1),
                    .channels = binding.count(input, rank - 1, rank),
                    .features = binding.count(stage.epilogue, rank - 1, rank),
                    .type = binding.product_type};
  const auto* conv = stage.as<ir::Conv>();
  if (conv == nullptr) return geometry;

  geometry.images = binding.count(input, 0, 1);
  geometry.groups = conv->groups;
  geometry.axes = axes_of(stage, conv->window, binding.sizes);
  // oneDNN's tiles lie along the last axis, so one of a single pixel would starve them.
  if (const Axis& last = geometry.axes.back();
      geometry.axes.size() > 1 && last.is_pointwise() && last.input == 1) {
    geometry.axes.pop_back();
  }
  // Grouped convolutions wait on memory, so rounding their input would only add a pass.
  if (conv->groups > 1) geometry.type = DataType::float32;
  return geometry;
}

/// oneDNN computes each tile with its bias, and the evaluator does the rest of the epilogue.
/// oneDNN's own post-ops would turn a NaN into 0 in a ReLU, and its kernels take only dense
/// tensors.
class Convolution final : public Kernel {
 public:
  Convolution(const Binding& binding, const program::Stage& stage, const Biased& epilogue)
      : whole_(geometry_of(binding, stage)),
        input_(binding, stage.operands[0], Order::last_axis, whole_.type),
        epilogue_(binding, epilogue.rest, Order::last_axis),
        features_(feature_blocks(whole_)),
        shares_(share_blocks(whole_, features_, binding.team)),
        bands_(cut_bands(whole_, band_grain(whole_, features_), shares_, binding.team)),
        blocks_(binding, stage.operands[1], epilogue.bias, features_, bands_) {}

  void run(Team& team) override {
    blocks_.refresh(team);
    const auto bands = static_cast<int64_t>(bands_.size());
    team.parallel_for(bands * shares_.count, [this, bands](int64_t task, Worker& worker) {
      run_band(worker, task % bands, shares_[task / bands]);
    });
  }

  std::string name() const override {
    return fmt::format("{}, tiles of {}x{}", blocks_.name(), bands_.front().outputs.count,
                       features_[0].count);
  }

 private:
  void run_band(Worker& worker, int64_t band, const Range& blocks) const {
    const auto& [geometry, inputs, outputs] = bands_[band];
    const Matrix in =
        input_.read_dense(worker, {inputs, {0, geometry.channels}},
                          worker.take(inputs.count, geometry.channels, geometry.type));
    const Matrix spare = worker.take(outputs.count, features_[0].count);
    for (int64_t block = blocks.begin; block < blocks.end(); ++block) {
      const Range features = features_[block];
      Matrix out = epilogue_.destination(worker, {outputs, features}, spare);
      if (!out.is_dense()) out = Matrix::dense(spare.data, out.rows, out.columns);
      blocks_.run(worker, band, block, in.data, out);
      epilogue_.run(worker, {outputs, features}, out);
    }
  }

  Geometry whole_;
  Evaluator input_, epilogue_;
  Split features_, shares_;
  std::vector<Band> bands_;
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<Kernel> make_convolution(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<Convolution>(binding, stage, take_bias(binding, stage.epilogue));
}

}  // namespace stoker::cpu
