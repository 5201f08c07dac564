#include "cuda/families/product.h"

#include <algorithm>

namespace stoker::cuda {
namespace {

bool all_ones(const std::vector<int64_t>& values) {
  return std::ranges::all_of(values, [](int64_t value) { return value == 1; });
}

}  // namespace

Arithmetic Arithmetic::of(const Settings& settings, DataType logical) {
  const DataType element = logical == DataType::float32 ? settings.activation_type() : logical;
  const int architecture = settings.target.architecture;
  const bool from_ampere = element == DataType::bfloat16 ||
                           (element == DataType::float32 && settings.precision == Precision::tf32);
  const bool from_turing = element == DataType::float16 || is_8_bit(element);
  if ((from_turing && architecture >= 75) || (from_ampere && architecture >= 80)) {
    return {element, true};
  }
  if (is_8_bit(element)) return {DataType::int32, false};
  return {stoker::is_half(element) ? DataType::float32 : element, false};
}

Arithmetic Arithmetic::of(Settings settings, const program::Stage& stage) {
  if (stage.has_wide_operands) settings.precision = Precision::tf32;
  return of(settings, stage.operands[0].terms.back().type);
}

std::string_view Arithmetic::operand_name() const {
  if (!on_tensor_cores) return "None";
  return element == DataType::float32 ? "tfloat32" : storage_name(element);
}

std::optional<WeightedProduct> WeightedProduct::of(const Site& site, const program::Stage& stage) {
  const auto* conv = stage.as<ir::Conv>();
  if (conv == nullptr && (stage.as<ir::MatMul>() == nullptr || stage.operands[1].shape.size() != 2))
    return std::nullopt;
  std::optional<Weights> weights =
      Weights::of(site.program, conv != nullptr ? stage.operands[1]
                                                : program::transposed(stage.operands[1], {1, 0}));
  if (!weights) return std::nullopt;
  const Arithmetic arithmetic = Arithmetic::of(site.settings, stage);
  weights->type = arithmetic.right();
  const std::span<const Dim> shape = result_shape(stage);
  const int64_t columns = weights->shape.front();
  const int64_t channels = weights->shape.back();
  return WeightedProduct{
      .stage = &stage,
      .conv = conv != nullptr && !ir::is_matrix_product(*conv) ? conv : nullptr,
      .arithmetic = arithmetic,
      .weights = std::move(*weights),
      .rows = ir::product(shape.first(shape.size() - 1)),
      .columns = columns,
      .taps = ir::product(stage.operands[1].shape).value() / (columns * channels),
      .channels = channels};
}

bool WeightedProduct::is_planar() const {
  return conv != nullptr && conv->window.size.size() == 2 && all_ones(conv->spread);
}

Weights WeightedProduct::as_rows(int64_t rows, int64_t pitch, int64_t tap_pitch) const {
  Weights packed = weights;
  packed.rows = rows;
  packed.pitch = pitch;
  packed.packed_strides.assign(packed.shape.size(), 1);
  packed.packed_strides[0] = pitch;
  for (size_t axis = packed.shape.size() - 2; axis > 0; tap_pitch *= packed.shape[axis--]) {
    packed.packed_strides[axis] = tap_pitch;
  }
  return packed;
}

}  // namespace stoker::cuda
