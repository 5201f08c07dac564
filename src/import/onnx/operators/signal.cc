#include <numbers>

#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Value precise(Value x) { return cast(x, DataType::float64); }

Value as_output(const Node& n, Value x) {
  return cast(x, n.type("output_datatype", {DataType::float32}).storage);
}

/// a - b cos(t) + c cos(2 t), with t over one turn.
Value cosine_window(const Node& n, double a, double b, double c) {
  const Dim size = extent_of(n[0]);
  const Value angle =
      precise(iota(n.builder(), size)) * kTurn / (n.flag("periodic", true) ? size : size - 1);
  return as_output(n, a - apply(Function::cos, angle) * b + apply(Function::cos, angle * 2.0) * c);
}

Value hamming_window(const Node& n) {
  if (n.opset() < 29) return cosine_window(n, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(n, n.real("alpha", 0.54), n.real("beta", 0.46), 0);
}

Value mel_weight_matrix(const Node& n) {
  const Dim bands = extent_of(n[0]), length = extent_of(n[1]);
  const auto pitch = [&](int index) {
    return apply(Function::log1p, precise(only_element(n[index])) / 700.0);
  };
  const Value pitches =
      precise(iota(n.builder(), bands + 2)) * (pitch(4) - pitch(3)) / (bands + 2) + pitch(3);
  const Value hertz = apply(Function::expm1, pitches) * 700.0;
  const Value edges = apply(Function::floor, hertz * (length + 1) / precise(only_element(n[2])));
  const Value low = slice(edges, 0, 0, bands), peak = slice(edges, 0, 1, bands),
              high = slice(edges, 0, 2, bands);
  const Value bin = unsqueeze(precise(iota(n.builder(), floor_div(length, 2) + 1)), 1);
  const Value slope = select(bin < peak, (bin - low) / (peak - low), (high - bin) / (high - peak));
  return as_output(n, replace(maximum(slope, 0.0), equal(bin, peak), 1.0));
}

/// The first `bins` terms of the transform of period `length`, for rows of real or complex numbers
/// [..., count, 1 or 2], as one matrix product. Only the real part if `parts` is 1.
Value fourier(Value x, const Dim& length, const Dim& bins, bool inverse, int parts = 2) {
  constexpr int64_t kLongest = 8192;
  require_at_most(x, length, kLongest, "a transform's length has a limit");
  require_at_most(x, x.dim(-1), 2, "a number has one or two parts");
  const Value terms =
      along(iota(x.builder(), x.dim(-2)), 0, 4) * along(iota(x.builder(), bins), 2, 4);
  // From a part of the input to a part of the result, the phase differs by quarter turns.
  const Value quarters =
      along(iota(x.builder(), x.dim(-1)), 1, 4) - along(iota(x.builder(), parts), 3, 4);
  const Value turns =
      precise(apply(Function::rem, terms, length)) / length * (inverse ? 1.0 : -1.0);
  const Value factors =
      cast(apply(Function::cos, (turns + precise(quarters) * 0.25) * kTurn), x.element());
  const Value y = matmul(merge(x, x.rank() - 2, x.rank()), merge(merge(factors, 2, 4), 0, 2));
  return regroup(y, y.rank() - 1, y.rank(), {bins, parts});
}

/// A real signal from the first half of its spectrum, whose inner terms stand for two each.
Value inverse_of_half(Value x, const Dim& length) {
  const Value term = coordinate(x, -2);
  const Value is_single = equal(term, 0.0) | equal(term * 2.0, length);
  return fourier(select(is_single, x, x * 2.0), length, length, true, 1);
}

Value dft(const Node& n) {
  const Value x = n.at_least(0, 2);
  Value axis = n.setting("axis", 2);
  if (!axis) axis = dim_value(n.builder(), n.opset() < 20 ? 1 : -2);
  const bool inverse = n.flag("inverse"), onesided = n.flag("onesided");
  const Value grouped = around_axis(x, axis);
  const Dim& count = grouped.dim(1);
  const Dim inner = floor_div(grouped.dim(2), x.dim(-1));
  const Dim length = n.optional(1) ? extent_of(n[1]) : inverse && onesided ? count * 2 - 2 : count;
  const Dim half = floor_div(length, 2) + 1;

  const Value rows = slice(move_axis(regroup(grouped, 2, 3, {inner, x.dim(-1)}), 1, 2), 2, 0,
                           ir::min(count, inverse && onesided ? half : length));
  Value y = inverse && onesided ? inverse_of_half(rows, length)
                                : fourier(rows, length, onesided ? half : length, inverse);
  if (inverse) y = y / length;
  const Values have = elements_of(dim_values(n.builder(), x.shape()));
  const Values want = spread_over_axes({dim_value(n.builder(), y.dim(2))}, axis, have);
  return reshape(move_axis(y, 2, 1),
                 joined(extents_of(slice(stack(want, 0), 0, 0, x.rank() - 1)), {y.dim(3)}));
}

Value stft(const Node& n) {
  const Value x = n[0].rank() == 2 ? unsqueeze(n[0], 2) : n.ranked(0, 3);
  const Dim step = extent_of(n[1]);
  const Dim length = n.optional(2)   ? n.ranked(2, 1).dim(0)
                     : n.optional(3) ? extent_of(n[3])
                                     : x.dim(1);
  require_at_most(x, 1, step, "the step between frames must be positive");
  const Value starts = iota(n.builder(), floor_div(x.dim(1) - length, ir::max(step, 1)) + 1) * step;
  Value frames = gather(x, unsqueeze(starts, 1) + iota(n.builder(), length), 1);
  if (n.optional(2)) frames = frames * unsqueeze(n[2], 1);
  return fourier(frames, length, n.flag("onesided", true) ? floor_div(length, 2) + 1 : length,
                 false);
}

constexpr Operator kOperators[] = {
    {"BlackmanWindow", [](const Node& n) { return cosine_window(n, 0.42, 0.5, 0.08); }},
    {"DFT", dft, kWiden},
    {"HammingWindow", hamming_window},
    {"HannWindow", [](const Node& n) { return cosine_window(n, 0.5, 0.5, 0); }},
    {"MelWeightMatrix", mel_weight_matrix},
    {"STFT", stft, kWiden},
};

}  // namespace

constexpr Family kSignal{"Signal processing", kOperators};

}  // namespace stoker::import::onnx
