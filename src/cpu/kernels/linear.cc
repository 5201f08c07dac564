#include <fmt/core.h>

#include "cpu/kernels/bias.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/rewrites.h"
#include "cpu/kernels/tiling.h"
#include "cpu/kernels/weights.h"
#include "cpu/simd/product.h"

namespace stoker::cpu {
namespace {

using simd::Panels;

/// Lays each window of a convolution's input out as one row.
class Unfolder {
 public:
  explicit Unfolder(const std::vector<Axis>& axes) {
    for (const Axis& axis : axes) {
      std::vector<int64_t> finer;
      for (int64_t pixel = 0; pixel < outputs_ * axis.output; ++pixel) {
        for (int64_t tap = 0; tap < taps_ * axis.size; ++tap) {
          const int64_t outer = sources_[pixel / axis.output * taps_ + tap / axis.size];
          const int64_t at = axis.origin(pixel % axis.output) + tap % axis.size * axis.dilation;
          const bool inside = outer != kPadding && at >= 0 && at < axis.input;
          finer.push_back(inside ? outer * axis.input + at : kPadding);
        }
      }
      sources_ = std::move(finer);
      inputs_ *= axis.input;
      outputs_ *= axis.output;
      taps_ *= axis.size;
    }
  }

  void read(Worker& worker, const Evaluator& input, const Range& rows, const Matrix& out) const {
    const int64_t channels = input.columns();
    const Matrix spare = worker.take(inputs_, channels);
    Matrix image;
    for (int64_t row = rows.begin; row < rows.end(); ++row) {
      if (row == rows.begin || row % outputs_ == 0) {
        image = input.read(worker, {{row / outputs_ * inputs_, inputs_}, {0, channels}}, spare);
      }
      float* to = out.row(row - rows.begin);
      for (const int64_t source : std::span(sources_).subspan(row % outputs_ * taps_, taps_)) {
        to = source == kPadding ? std::fill_n(to, channels, 0.0F)
                                : std::copy_n(image.row(source), channels, to);
      }
    }
  }

 private:
  static constexpr int64_t kPadding = -1;

  /// For one image: the pixels, and which input pixel each tap of each output pixel reads.
  int64_t inputs_ = 1, outputs_ = 1, taps_ = 1;
  std::vector<int64_t> sources_ = {0};
};

/// A task takes a band of rows and a share of the blocks of features.
class Linear final : public Kernel {
 public:
  /// The last axis of `weights` is the features.
  Linear(const Binding& binding, const program::Stage& stage, const program::Expression& weights,
         const Biased& epilogue)
      : input_(binding, stage.operands[0], Order::last_axis),
        epilogue_(binding, epilogue.rest, Order::last_axis),
        bias_(epilogue.bias),
        floor_(epilogue.floor) {
    if (const auto* conv = stage.as<ir::Conv>()) {
      unfolder_.emplace(axes_of(stage, conv->window, binding.sizes));
    }
    const Evaluator source(binding, weights, Order::last_axis);
    const int64_t depth = source.rows();
    const Geometry whole{epilogue_.rows(), depth, epilogue_.columns()};
    blocks_ = feature_blocks(whole);
    shares_ = share_blocks(whole, blocks_, binding.team);
    bands_ = binding.team.split(whole.images, band_grain(whole, blocks_), shares_.count);

    const auto pack_all = [&](float* data) {
      const Panels all{data, depth, whole.features};
      const Split pieces(whole.features, Panels::kStep);
      binding.team.parallel_for(pieces.count, [&](int64_t i, Worker& worker) {
        const Matrix spare = worker.take(depth, pieces[i].count);
        pack(source.read(worker, {{0, depth}, pieces[i]}, spare), all.part(pieces[i]));
      });
    };
    const int64_t size = Panels::size(depth, whole.features);
    weights_ = {binding.weights.floats(*key_of(binding, weights), size, pack_all), depth,
                whole.features};
  }

  void run(Team& team) override {
    team.parallel_for(bands_.count * shares_.count, [this](int64_t task, Worker& worker) {
      run_band(worker, bands_[task % bands_.count], shares_[task / bands_.count]);
    });
  }

  std::string name() const override {
    return fmt::format("{}panels, tiles of {}x{}", unfolder_ ? "unfolded, " : "", bands_[0].count,
                       blocks_[0].count);
  }

 private:
  void run_band(Worker& worker, const Range& rows, const Range& blocks) const {
    Matrix in = worker.take(rows.count, weights_.depth);
    if (unfolder_) {
      unfolder_->read(worker, input_, rows, in);
    } else {
      in = input_.read(worker, {rows, {0, in.columns}}, in);
    }
    const Matrix spare = worker.take(rows.count, blocks_[0].count);
    for (int64_t block = blocks.begin; block < blocks.end(); ++block) {
      const Range features = blocks_[block];
      const Matrix out = epilogue_.destination(worker, {rows, features}, spare);
      multiply(in, weights_.part(features), bias_ != nullptr ? bias_ + features.begin : nullptr,
               out, floor_);
      epilogue_.run(worker, {rows, features}, out);
    }
  }

  Evaluator input_, epilogue_;
  std::optional<Unfolder> unfolder_;
  const float* bias_;
  float floor_;
  Panels weights_{};
  Split blocks_, shares_, bands_;
};

}  // namespace

std::unique_ptr<Kernel> try_linear(const Binding& binding, const program::Stage& stage) {
  program::Expression weights = stage.operands[1];
  if (binding.product_type != DataType::float32 || !key_of(binding, weights)) return nullptr;
  const size_t rank = weights.shape.size();
  if (const auto* conv = stage.as<ir::Conv>()) {
    // Small images wait on large weights, and many features make the unfolding cheap.
    constexpr int64_t kMostPixels = 400;
    constexpr int64_t kLeastFeatures = 128;
    constexpr int64_t kLeastWeights = 1 << 18;
    if (conv->groups > 1 || binding.count(stage.epilogue, 1, rank - 1) > kMostPixels ||
        binding.count(weights, 0, 1) < kLeastFeatures ||
        binding.count(weights, 0, rank) < kLeastWeights) {
      return nullptr;
    }
    weights = features_last(std::move(weights));
  } else if (rank != 2) {
    return nullptr;
  }
  return std::make_unique<Linear>(binding, stage, weights,
                                  take_bias_and_relu(binding, stage.epilogue));
}

}  // namespace stoker::cpu
