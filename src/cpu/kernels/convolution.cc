#include <fmt/core.h>

#include <array>

#include "cpu/kernels/bias.h"
#include "cpu/kernels/blocks.h"

namespace stoker::cpu {
namespace {

Geometry geometry_of(const Binding& binding, const program::Stage& stage) {
  const program::Expression& input = stage.operands[0];
  const size_t rank = input.shape.size();
  const DataType type = input.terms.back().type;
  Geometry geometry{.images = binding.count(input, 0, rank - 1),
                    .channels = binding.count(input, rank - 1, rank),
                    .features = binding.count(stage.epilogue, rank - 1, rank),
                    .type = is_8_bit(type) ? type : binding.product_type};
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
  if (conv->groups > 1 && !is_8_bit(type)) geometry.type = DataType::float32;
  return geometry;
}

/// Bytes as the sum of two parts of at most 128, or for int8 as their difference.
std::array<Matrix, 2> halves_of(Worker& worker, const Matrix& bytes) {
  const std::array halves = {worker.take(bytes.rows, bytes.columns, DataType::uint8),
                             worker.take(bytes.rows, bytes.columns, DataType::uint8)};
  const uint8_t* from = bytes.row<uint8_t>(0);
  auto *first = halves[0].row<uint8_t>(0), *second = halves[1].row<uint8_t>(0);
  const bool is_signed = bytes.type == DataType::int8;
  const int64_t count = bytes.rows * bytes.columns;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const bool is_high = from[i] >= 128;
    first[i] = is_high ? (is_signed ? 0 : 128) : from[i];
    second[i] = is_high ? (is_signed ? 256 - from[i] : from[i] - 128) : 0;
  }
  return halves;
}

void add_sums(const Matrix& sums, const Matrix& more, bool subtracts) {
  auto* to = sums.row<uint32_t>(0);
  const uint32_t* from = more.row<uint32_t>(0);
  const int64_t count = sums.rows * sums.columns;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] += subtracts ? -from[i] : from[i];
}

/// oneDNN computes each tile with its bias, and the evaluator does the rest of the epilogue.
/// oneDNN's own post-ops would turn a NaN into 0 in a ReLU, and its kernels take only dense
/// tensors.
class Convolution final : public Kernel {
 public:
  Convolution(const Binding& binding, const program::Stage& stage, const Biased& epilogue)
      : whole_(geometry_of(binding, stage)),
        by_halves_(is_8_bit(whole_.type) && !has_exact_bytes()),
        input_(binding, stage.operands[0], Order::last_axis, whole_.type),
        epilogue_(binding, epilogue.rest, Order::last_axis, whole_.sum_type()),
        features_(feature_blocks(whole_)),
        shares_(share_blocks(whole_, features_, binding.team)),
        bands_(cut_bands(as_multiplied(), band_grain(whole_, features_), shares_, binding.team)),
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
  Geometry as_multiplied() const {
    Geometry geometry = whole_;
    if (by_halves_) geometry.type = DataType::uint8;
    return geometry;
  }

  void run_band(Worker& worker, int64_t band, const Range& blocks) const {
    const auto& [geometry, inputs, outputs] = bands_[band];
    const Matrix in = input_.read_dense(worker, {inputs, {0, geometry.channels}},
                                        worker.take(inputs.count, geometry.channels, whole_.type));
    const auto parts = by_halves_ ? halves_of(worker, in) : std::array{in, Matrix()};
    const Matrix more = by_halves_ ? worker.take(outputs.count, features_[0].count) : Matrix();
    const Matrix spare = worker.take(outputs.count, features_[0].count);
    for (int64_t block = blocks.begin; block < blocks.end(); ++block) {
      const Range features = features_[block];
      Matrix out = epilogue_.destination(worker, {outputs, features}, spare);
      if (!out.is_dense()) out = Matrix::dense(spare.data, out.rows, out.columns, out.type);
      blocks_.run(worker, band, block, parts[0].data, out);
      if (by_halves_) {
        blocks_.run(worker, band, block, parts[1].data,
                    Matrix::dense(more.data, out.rows, out.columns));
        add_sums(out, more, whole_.type == DataType::int8);
      }
      epilogue_.run(worker, {outputs, features}, out);
    }
  }

  Geometry whole_;
  bool by_halves_;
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
