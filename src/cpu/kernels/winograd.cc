#include <fmt/core.h>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/rewrites.h"
#include "cpu/kernels/tiling.h"
#include "cpu/kernels/weights.h"
#include "cpu/simd/product.h"
#include "cpu/simd/winograd.h"

namespace stoker::cpu {
namespace {

using namespace simd::winograd;
using simd::Panels;

constexpr int64_t kTaps = 9;

/// A row for each point. An odd number of cache lines apart, the rows fall in different cache sets.
Matrix take_points(Worker& worker, int64_t columns) {
  constexpr int64_t kLine = 16;
  return worker.take(kPoints, round_up(columns, 2 * kLine) + kLine)
      .part({{0, kPoints}, {0, columns}});
}

/// A task takes a band of strips, where a strip is one row of an image's tiles. It transforms their
/// patches, and for each block of features does one product for each of the 36 points.
class Winograd final : public Kernel {
 public:
  Winograd(const Binding& binding, const program::Stage& stage, const std::vector<Axis>& axes)
      : down_(axes[0]),
        across_(axes[1]),
        strips_per_image_(ceil_div(down_.output, kTile)),
        tiles_per_strip_(ceil_div(across_.output, kTile)),
        input_(binding, stage.operands[0], Order::last_axis),

        epilogue_(binding, stage.epilogue, Order::last_axis),
        zeros_(input_.columns()),
        features_(epilogue_.columns(), Panels::kStep) {
    const int64_t strips = binding.count(stage.epilogue, 0, 1) * strips_per_image_;
    const Geometry products{strips * tiles_per_strip_, input_.columns(), kPoints * features_.total};
    shares_ = share_blocks(products, features_, binding.team);
    // A band's points should stay in the second-level cache, unless its weights can't either.
    constexpr int64_t kBandPoints = 65536;
    constexpr int64_t kLeastReuse = 32;
    const int64_t fitting = kBandPoints / kPoints / input_.columns();
    const Grain tiles{8, std::max(fitting, kLeastReuse)};
    bands_ = binding.team.split(strips, tiles.per(tiles_per_strip_), shares_.count);

    const program::Expression weights = features_last(stage.operands[1]);
    weights_ = binding.weights.floats(*key_of(binding, weights),
                                      kPoints * Panels::size(input_.columns(), features_.total),
                                      [&](float* data) { pack_weights(binding, weights, data); });
  }

  void run(Team& team) override {
    team.parallel_for(bands_.count * shares_.count, [this](int64_t task, Worker& worker) {
      run_band(worker, task % bands_.count, shares_[task / bands_.count]);
    });
  }

  std::string name() const override {
    return fmt::format("Winograd on panels, tiles of {}x{}", bands_[0].count * tiles_per_strip_,
                       features_[0].count);
  }

 private:
  /// The panels follow each other in the order of their use: by block, and then by point.
  Panels panels(float* data, const Range& features, int point) const {
    const int64_t depth = input_.columns();
    return {data + kPoints * depth * features.begin + point * Panels::size(depth, features.count),
            depth, features.count};
  }

  void pack_weights(const Binding& binding, const program::Expression& weights, float* data) const {
    const Evaluator source(binding, weights, Order::last_axis);
    binding.team.parallel_for(features_.count, [&](int64_t block, Worker& worker) {
      const Range features = features_[block];
      const int64_t each = input_.columns() * features.count;
      const Matrix taps =
          source.read_dense(worker, {{0, source.rows()}, features}, worker.take(kTaps, each));
      const Matrix points = take_points(worker, each);
      transform_weights(Matrix::dense(taps.data, kTaps, each), points);
      for (int point = 0; point < kPoints; ++point) {
        pack(Matrix::dense(points.row(point), input_.columns(), features.count),
             panels(data, features, point));
      }
    });
  }

  void run_band(Worker& worker, int64_t band, const Range& blocks) const {
    const Range strips = bands_[band];
    const int64_t channels = input_.columns();
    const int64_t tiles = strips.count * tiles_per_strip_;
    const Matrix points = take_points(worker, tiles * channels);
    const Matrix lines = worker.take(kPatch * across_.input, channels);
    for (int64_t i = 0; i < strips.count; ++i) {
      const int64_t width = tiles_per_strip_ * channels;
      read_strip(worker, strips.begin + i, lines, points.part({{0, kPoints}, {i * width, width}}));
    }

    const Matrix all_products = take_points(worker, tiles * features_[0].count);
    const Matrix pixels = worker.take(kTile * across_.output + 1, features_[0].count);
    for (int64_t block = blocks.begin; block < blocks.end(); ++block) {
      const Range features = features_[block];
      const Matrix products = all_products.part({{0, kPoints}, {0, tiles * features.count}});
      for (int point = 0; point < kPoints; ++point) {
        multiply(Matrix::dense(points.row(point), tiles, channels),
                 panels(weights_, features, point), nullptr,
                 Matrix::dense(products.row(point), tiles, features.count));
      }
      for (int64_t i = 0; i < strips.count; ++i) {
        const int64_t width = tiles_per_strip_ * features.count;
        write_strip(worker, strips.begin + i, features,
                    products.part({{0, kPoints}, {i * width, width}}),
                    Matrix::dense(pixels.data, pixels.rows, features.count));
      }
    }
  }

  void read_strip(Worker& worker, int64_t strip, const Matrix& spare, const Matrix& points) const {
    const int64_t channels = input_.columns();
    const int64_t width = across_.input;
    const int64_t top = down_.origin(strip % strips_per_image_ * kTile);
    const int64_t first = std::clamp<int64_t>(top, 0, down_.input);
    const int64_t end = std::clamp<int64_t>(top + kPatch, first, down_.input);
    const Range rows{(strip / strips_per_image_ * down_.input + first) * width,
                     (end - first) * width};
    const Matrix in = input_.read(worker, {rows, {0, channels}}, spare);
    for (int64_t tile = 0; tile < tiles_per_strip_; ++tile) {
      const int64_t left = across_.origin(tile * kTile);
      Patch patch;
      const float** pixel = patch.data();
      for (int64_t y = top; y < top + kPatch; ++y) {
        for (int64_t x = left; x < left + kPatch; ++x) {
          const bool inside = y >= first && y < end && x >= 0 && x < width;
          *pixel++ = inside ? in.row((y - first) * width + x) : zeros_.data();
        }
      }
      transform_input(patch, points.part({{0, kPoints}, {tile * channels, channels}}));
    }
  }

  /// The last row of `out` takes what tiles have past the image's right edge.
  void write_strip(Worker& worker, int64_t strip, const Range& features, const Matrix& products,
                   const Matrix& out) const {
    const int64_t width = across_.output;
    for (int64_t tile = 0; tile < tiles_per_strip_; ++tile) {
      Outputs outputs;
      float** pixel = outputs.data();
      for (int64_t y = 0; y < kTile; ++y) {
        for (int64_t x = tile * kTile; x < (tile + 1) * kTile; ++x) {
          *pixel++ = out.row(x < width ? y * width + x : out.rows - 1);
        }
      }
      transform_output(products.part({{0, kPoints}, {tile * features.count, features.count}}),
                       outputs);
    }
    const int64_t top = strip % strips_per_image_ * kTile;
    const Range rows{(strip / strips_per_image_ * down_.output + top) * width,
                     std::min<int64_t>(kTile, down_.output - top) * width};
    epilogue_.run(worker, {rows, features}, out);
  }

  Axis down_, across_;
  int64_t strips_per_image_, tiles_per_strip_;
  Evaluator input_, epilogue_;
  std::vector<float> zeros_;
  Split features_, shares_, bands_;
  float* weights_;
};

}  // namespace

std::unique_ptr<Kernel> try_winograd(const Binding& binding, const program::Stage& stage) {
  // Fewer channels don't repay the transforms, nor fewer pixels the weights that are four times as
  // large. Rounding to bfloat16 would swamp the small differences that the transforms take.
  constexpr int64_t kLeastChannels = 16;
  constexpr int64_t kLeastPixels = 144;
  const ir::Conv& conv = *stage.as<ir::Conv>();
  const std::vector<Axis> axes = axes_of(stage, conv.window, binding.sizes);
  const auto suits = [](const Axis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output > kTile + 1;
  };
  if (axes.size() != 2 || !std::ranges::all_of(axes, suits) || conv.groups != 1 ||
      !key_of(binding, stage.operands[1]) || binding.product_type != DataType::float32 ||
      binding.count(stage.operands[0], 3, 4) < kLeastChannels ||
      binding.count(stage.epilogue, 3, 4) < kLeastChannels ||
      binding.count(stage.epilogue, 0, 3) < kLeastPixels) {
    return nullptr;
  }
  return std::make_unique<Winograd>(binding, stage, axes);
}

}  // namespace stoker::cpu
