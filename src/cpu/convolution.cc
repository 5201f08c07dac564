#include <fmt/core.h>

#include "cpu/bias.h"
#include "cpu/blocks.h"

namespace stoker::cpu {
namespace {

using program::Expression;

/// A stage in oneDNN's terms. The rows of `input` are pixels. `weights` is as Convolver::pack
/// reads.
struct Problem {
  Geometry geometry;
  Expression input, weights;
};

Problem as_product(const Binding& binding, Expression input, Expression weights) {
  const size_t rank = input.shape.size();
  Geometry geometry{.images = binding.count(input, 0, rank - 1),
                    .channels = binding.count(input, rank - 1, rank),
                    .features = weights.shape.back().evaluate(binding.sizes),
                    .type = binding.product_type};
  return {std::move(geometry), std::move(input), std::move(weights)};
}

Problem problem_of(const Binding& binding, const program::Stage& stage) {
  const Expression& input = stage.operands[0];
  const Expression& weights = stage.operands[1];
  const auto* conv = stage.as<ir::Conv>();
  if (conv == nullptr) return as_product(binding, input, weights);

  const size_t rank = input.shape.size();
  std::vector<Axis> axes = axes_of(stage, conv->window, binding.sizes);
  const auto is_point = [](const Axis& axis) {
    return axis.size == 1 && axis.before == 0 && axis.span() <= axis.input;
  };
  if (conv->groups == 1 && std::ranges::all_of(axes, is_point)) {
    ir::Slice pixels{ir::Shape(rank), stage.epilogue.shape, std::vector<int64_t>(rank, 1)};
    pixels.shape.back() = input.shape.back();
    std::ranges::copy(conv->window.stride, pixels.steps.begin() + 1);
    ir::Axes features_last = ir::all_axes(rank);
    std::ranges::rotate(features_last, features_last.begin() + 1);
    return as_product(binding, sliced(input, pixels), transposed(weights, features_last));
  }
  // oneDNN's tiles lie along the last axis, so one of a single pixel would starve them.
  if (axes.size() > 1 && is_point(axes.back()) && axes.back().input == 1) axes.pop_back();
  // Grouped convolutions wait on memory, so rounding their input would only add a pass.
  return {{.images = binding.count(input, 0, 1),
           .channels = binding.count(input, rank - 1, rank),
           .features = binding.count(weights, 0, 1),
           .groups = conv->groups,
           .axes = std::move(axes),
           .type = conv->groups == 1 ? binding.product_type : DataType::float32},
          input,
          weights};
}

/// Consecutive output pixels, with the input pixels that they need, as a convolution of their own.
struct Band {
  Geometry geometry;
  Range inputs, outputs;
};

Band band_of_images(Geometry geometry, const Range& images) {
  const int64_t inputs = geometry.volume(&Axis::input);
  const int64_t outputs = geometry.volume(&Axis::output);
  geometry.images = images.count;
  return {std::move(geometry),
          {images.begin * inputs, images.count * inputs},
          {images.begin * outputs, images.count * outputs}};
}

/// Some positions along one image's first axis.
Band band_of_lines(Geometry geometry, int64_t image, const Range& lines) {
  Axis& axis = geometry.axes.front();
  const Axis whole = axis;
  axis.input = axis.output = 1;
  const int64_t inputs = geometry.volume(&Axis::input);
  const int64_t outputs = geometry.volume(&Axis::output);
  const int64_t origin = whole.origin(lines.begin);
  const int64_t first = std::clamp<int64_t>(origin, 0, whole.input);
  axis.output = lines.count;
  axis.before = first - origin;
  axis.input = std::clamp<int64_t>(origin + axis.span(), first, whole.input) - first;
  geometry.images = 1;
  const Range input_pixels{(image * whole.input + first) * inputs, axis.input * inputs};
  return {std::move(geometry),
          input_pixels,
          {(image * whole.output + lines.begin) * outputs, lines.count * outputs}};
}

/// How the work is cut. A task takes one band and one share of the blocks of features.
struct Tiling {
  std::vector<Band> bands;
  Split blocks, shares;
};

Tiling tile(const Geometry& g, const Team& team) {
  // In elements. A band's input, a block's weights and their result share the second-level cache.
  constexpr int64_t kBlockWeights = 32768;
  constexpr int64_t kBandInput = 65536;
  constexpr int64_t kBandResult = 32768;
  // Below this many pixels, loading the weights takes longer than using them.
  constexpr int64_t kLeastReuse = 200;

  Tiling tiling;
  const int64_t depth = std::max<int64_t>(g.depth(), 1);
  const int64_t block = std::max<int64_t>(kBlockWeights / depth / kFeatureStep, 1) * kFeatureStep;
  const bool whole = g.groups > 1 || (depth * g.features <= 3 * kBlockWeights &&
                                      g.images * g.volume(&Axis::output) >= g.features / 2);
  tiling.blocks = Split(g.features, whole ? g.features : std::min(block, 4 * kFeatureStep));

  tiling.shares = share_blocks(g, tiling.blocks, team);

  const int64_t image = g.volume(&Axis::output);
  int64_t pixels =
      std::min(kBandResult / tiling.blocks[0].count,
               kBandInput / std::max<int64_t>(g.channels * g.volume(&Axis::stride), 1));
  if (tiling.blocks.count > 1) pixels = std::max(pixels, kLeastReuse);
  const Grain grain{kLeastProducts / (depth * g.features), pixels};
  const bool few_images = g.images * tiling.shares.count < team.size() && image > grain.least;
  if (g.axes.empty() || (image <= pixels && !few_images)) {
    const Split images = team.split(g.images, grain.per(image), tiling.shares.count);
    for (int64_t i = 0; i < images.count; ++i) tiling.bands.push_back(band_of_images(g, images[i]));
    return tiling;
  }
  const int64_t height = g.axes.front().output;
  const Split lines = team.split(height, grain.per(image / height), g.images * tiling.shares.count);
  for (int64_t i = 0; i < g.images * lines.count; ++i) {
    tiling.bands.push_back(band_of_lines(g, i / lines.count, lines[i % lines.count]));
  }
  return tiling;
}

std::vector<Geometry> geometries_of(const std::vector<Band>& bands) {
  std::vector<Geometry> geometries(bands.size());
  std::ranges::transform(bands, geometries.begin(), &Band::geometry);
  return geometries;
}

/// oneDNN computes each tile into the task's scratch, and the epilogue runs there in the evaluator.
/// oneDNN's own post-ops would turn a NaN into 0 in a ReLU, and its kernels take only dense
/// tensors.
class Convolution final : public Kernel {
 public:
  Convolution(const Binding& binding, const Problem& problem, const Biased& epilogue)
      : is_product_(problem.geometry.axes.empty()),
        input_(binding, problem.input, Order::last_axis, problem.geometry.type),
        weights_(binding, problem.weights, is_product_ ? Order::last_axis : Order::row_major),
        epilogue_(binding, epilogue.rest, Order::last_axis),
        depth_(problem.geometry.depth()),
        tiling_(tile(problem.geometry, binding.team)),
        blocks_(
            binding, problem.weights, tiling_.blocks, geometries_of(tiling_.bands),
            [this](Worker& worker, const Range& block) { return read_weights(worker, block); },
            epilogue.bias) {}

  void run(Team& team) override {
    blocks_.refresh(team);
    const auto bands = static_cast<int64_t>(tiling_.bands.size());
    team.parallel_for(bands * tiling_.shares.count, [this, bands](int64_t task, Worker& worker) {
      run_band(worker, task % bands, tiling_.shares[task / bands]);
    });
  }

  std::string name() const override {
    return fmt::format("{}, tiles of {}x{}", blocks_.name(), tiling_.bands.front().outputs.count,
                       tiling_.blocks[0].count);
  }

 private:
  const float* read_weights(Worker& worker, const Range& features) const {
    const Matrix spare = worker.take(depth_, features.count);
    if (is_product_) return weights_.read_dense(worker, {{0, depth_}, features}, spare).row(0);
    return weights_.read(worker, Range{features.begin * depth_, features.count * depth_}, spare);
  }

  void run_band(Worker& worker, int64_t band, const Range& blocks) const {
    const auto& [geometry, inputs, outputs] = tiling_.bands[band];
    const Matrix spare = worker.take(inputs.count, geometry.channels, geometry.type);
    const Matrix in = input_.read_dense(worker, {inputs, {0, geometry.channels}}, spare);
    const Matrix result = worker.take(outputs.count, tiling_.blocks[0].count);
    for (int64_t block = blocks.begin; block < blocks.end(); ++block) {
      const Range features = tiling_.blocks[block];
      // Stores that miss the cache cost less among oneDNN's multiplications than on their own.
      const Matrix out = epilogue_.destination(worker, {outputs, features})
                             .value_or(Matrix::dense(result.data, outputs.count, features.count));
      blocks_.run(worker, band, block, in.data, out);
      epilogue_.run(worker, {outputs, features}, out);
    }
  }

  bool is_product_;
  Evaluator input_, weights_, epilogue_;
  int64_t depth_;
  Tiling tiling_;
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<Kernel> make_convolution(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<Convolution>(binding, problem_of(binding, stage),
                                       take_bias(binding, stage.epilogue));
}

}  // namespace stoker::cpu
