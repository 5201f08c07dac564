#include <algorithm>
#include <cmath>

#include "passes/quantized.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

constexpr double kCodes = 256;

/// The finite constant of `function(x, constant)`.
std::optional<double> constant_in(Value y, Function function) {
  const std::optional<double> value = applies(y, function) ? uniform(y.operand(1)) : std::nullopt;
  return value && std::isfinite(*value) ? value : std::nullopt;
}

/// The codes `round(x * factor) + zero`, limited to [low, high].
struct Quantization {
  Value x;
  double factor = 1, zero = 0, low, high;

  /// Where `is_rounded` says that `codes` carry a product's rounding errors anyway, the arithmetic
  /// before `round` may be regrouped. Otherwise it is left in `x`, so that ties break as written.
  static std::optional<Quantization> of(const Site& site, Value codes, bool is_rounded) {
    if (codes.as<Cast>() == nullptr || !is_8_bit(codes.element()) ||
        codes.operand(0).element() != DataType::float32) {
      return std::nullopt;
    }
    Quantization it{codes.operand(0), 1, 0, lowest_code(codes.element()),
                    highest_code(codes.element())};
    const auto whole = [](double value) { return std::trunc(value); };
    while (it.take_limit(whole)) continue;
    it.take_zero();
    if (!applies(it.x, Function::round)) return std::nullopt;
    it.x = it.x.operand(0);
    if (!is_rounded) return it;

    it.take_activation(site);
    it.take_factor();
    it.take_activation(site);
    return it;
  }

  /// The same of another value, such as a part of this one.
  Quantization applied_to(const Site& site, Value other) const {
    Quantization it = *this;
    it.x = other;
    it.take_activation(site);
    return it;
  }

  Value codes(DataType type) const {
    if (const Value same = unchanged_codes(type)) return same;
    // Adding the zero before rounding would cost the digits that decide near ties.
    Value y = x * factor;
    if (low > lowest_code(type)) y = map(Function::max, {y, scalar_like(y, low - zero)});
    if (high < highest_code(type)) y = map(Function::min, {y, scalar_like(y, high - zero)});
    return cast(map(Function::round, {y}) + zero, type);
  }

 private:
  bool take_limit(const auto& code_of) {
    const auto limited = [&](double value) { return std::clamp(code_of(value), low, high); };
    if (const auto floor = applies(x, Function::relu) ? 0 : constant_in(x, Function::max)) {
      low = limited(*floor);
    } else if (const auto ceiling = constant_in(x, Function::min)) {
      high = limited(*ceiling);
    } else {
      return false;
    }
    x = x.operand(0);
    return true;
  }

  void take_activation(const Site& site) {
    const auto code = [&](double value) { return std::nearbyint(value * factor) + zero; };
    while (site.is_exclusive(x) && take_limit(code)) continue;
  }

  void take_zero() {
    const std::optional<double> added = constant_in(x, Function::add);
    if (!added || std::abs(*added) >= kCodes || *added != std::trunc(*added)) return;
    zero = *added;
    x = x.operand(0);
  }

  void take_factor() {
    const std::optional<double> divisor = constant_in(x, Function::div);
    const double found = divisor ? 1 / *divisor : constant_in(x, Function::mul).value_or(0);
    if (found < 0 || !std::isnormal(static_cast<float>(found))) return;
    factor = found;
    x = x.operand(0);
  }

  /// Exporters dequantise and quantise again around operators that only move data.
  Value unchanged_codes(DataType type) const {
    const std::optional<Dequantized> source = Dequantized::of(x);
    const bool is_same = source && source->codes.element() == type && source->zero() == zero &&
                         std::abs(source->scale * factor - 1) < 1e-6 && low <= lowest_code(type) &&
                         high >= highest_code(type);
    return is_same ? source->codes : Value();
  }
};

bool widens_codes(Value x) { return x.as<Cast>() != nullptr && is_8_bit(x.operand(0).element()); }

/// Floats from 8-bit codes less a zero point, which importers subtract as int32.
Value simplify_dequantization(const Site& site, bool is_rounded) {
  const Value centered = site.value.operand(0);
  if (widens_codes(centered)) return cast(centered.operand(0), DataType::float32);
  const std::optional<double> zero = constant_in(centered, Function::sub);
  if (!zero || std::abs(*zero) >= kCodes || !widens_codes(centered.operand(0))) return {};

  // The other 8-bit type may hold the same numbers with no zero point, which products prefer.
  const Value codes = centered.operand(0).operand(0);
  const DataType other = codes.element() == DataType::int8 ? DataType::uint8 : DataType::int8;
  std::optional<Quantization> source = Quantization::of(site, codes, is_rounded);
  if (!source || *zero != lowest_code(codes.element()) - lowest_code(other)) {
    return cast(codes, DataType::float32) - *zero;
  }
  for (double* code : {&source->zero, &source->low, &source->high}) *code -= *zero;
  site.absorb({source->x});
  return cast(source->codes(other), DataType::float32);
}

Value simplify(const Site& site, bool is_rounded) {
  const Value y = site.value;
  if (y.element() == DataType::float32 && y.operand(0).element() == DataType::int32) {
    return simplify_dequantization(site, is_rounded);
  }
  const std::optional<Quantization> found = Quantization::of(site, y, is_rounded);
  if (!found) return {};
  site.absorb({found->x});
  return found->codes(y.element());
}

/// Whoever computes a part of a Concat can write its codes, even if others need its floats.
Value quantize_parts(const Site& site, bool is_rounded) {
  const std::optional<Quantization> whole = Quantization::of(site, site.value, is_rounded);
  if (!whole || whole->x.as<Concat>() == nullptr || !site.is_exclusive(whole->x)) return {};
  std::vector<Value> parts = operands_of(whole->x);
  for (Value& part : parts) {
    site.value.builder().set_origins(part.node().origins);
    part = whole->applied_to(site, part).codes(site.value.element());
  }
  site.absorb(operands_of(whole->x));
  return site.value.builder().add(whole->x.node().op, parts);
}

Graph rewrite_casts(const Graph& graph, Value (*rule)(const Site& site, bool is_rounded)) {
  const std::vector<bool> is_rounded = descendants(graph, is_product);
  return rewrite(graph, [&](const Site& site) {
    return site.value.as<Cast>() != nullptr ? rule(site, is_rounded[site.id]) : Value();
  });
}

}  // namespace

Graph simplify_quantization(const Graph& graph) {
  if (!has_codes(graph)) return graph;
  return rewrite_casts(rewrite_casts(graph, simplify), quantize_parts);
}

}  // namespace stoker::passes
