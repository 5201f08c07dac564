#include <algorithm>

#include "ir/axes.h"
#include "passes/product.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// Looks through what keeps both the elements and their order.
Value bare(Value x) {
  while (x.as<Reshape>() != nullptr ||
         (x.as<Cast>() != nullptr && is_float(x.element()) && is_float(x.operand(0).element()))) {
    x = x.operand(0);
  }
  return x;
}

bool is_same(Value a, Value b) { return a.shape() == b.shape() && bare(a) == bare(b); }

/// A number for each row of `x`, where rows run along `axes`.
struct Statistic {
  Value x;
  Axes axes;

  bool operator==(const Statistic& other) const {
    return is_same(x, other.x) && axes == other.axes;
  }
  /// Whether broadcasting `small` gives each row its own number.
  bool lines_up(Value small) const {
    Shape shape = x.shape();
    for (const int axis : axes) shape[axis] = 1;
    return small.shape() == shape;
  }
};
using Found = std::optional<Statistic>;

Found as_reduction(Value y, Combine combine) {
  y = bare(y);
  const auto* op = y.as<Reduce>();
  return op != nullptr && op->combine == combine ? Found({y.operand(0), op->axes}) : std::nullopt;
}

Found as_mean(Value y) {
  y = bare(y);
  const bool divides = applies(y, Function::div);
  if (!divides && !applies(y, Function::mul)) return std::nullopt;
  Found sum = as_reduction(y.operand(0), Combine::sum);
  if (!sum) return sum;
  const Dim count = product(pick(sum->x.shape(), sum->axes));
  if (const auto value = uniform(y.operand(1)); value && count.is_constant()) {
    const double divisor = divides ? *value : 1 / *value;
    return is_close(divisor, static_cast<double>(count.value()), y.element()) ? sum : std::nullopt;
  }
  const Value divisor = ir::under_views(y.operand(1));
  const bool counts = divides && divisor.as<Cast>() != nullptr &&
                      y.builder().dims(divisor.operand(0)) == std::vector{count};
  return counts ? sum : std::nullopt;
}

/// x, if y is x * x.
Value as_square(Value y) {
  const Value square = bare(y);
  if (!applies(square, Function::mul) || square.operand(0) != square.operand(1)) return {};
  return reshape(square.operand(0), y.shape());
}

Found as_mean_square(Value y) {
  const Found mean = as_mean(y);
  const Value x = mean ? as_square(mean->x) : Value();
  return x ? Found({x, mean->axes}) : std::nullopt;
}

/// x - statistic(x)
Found as_shifted(Value y, Found (*as_statistic)(Value)) {
  const Value difference = bare(y);
  if (!applies(difference, Function::sub) || difference.shape() != y.shape()) return std::nullopt;
  const Value shift = unbroadcast(difference.operand(1));
  const Found found = as_statistic(shift);
  const bool fits = found && is_same(found->x, difference.operand(0)) && found->lines_up(shift);
  return fits ? Found({difference.operand(0), found->axes}) : std::nullopt;
}

/// mean(x * x) - mean(x) * mean(x), which some clamp at zero.
Found as_variance_by_moments(Value y) {
  y = bare(y);
  if (applies(y, Function::relu)) y = bare(y.operand(0));
  if (!applies(y, Function::sub)) return std::nullopt;
  const Found second = as_mean_square(y.operand(0));
  const Value first = as_square(y.operand(1));
  return second && first && as_mean(first) == second ? second : std::nullopt;
}

/// v, if y is v to the power `exponent`, which is 1/2 or -1/2.
Value as_root(Value y, double exponent) {
  y = bare(y);
  if (applies(y, exponent > 0 ? Function::sqrt : Function::rsqrt) ||
      (applies(y, Function::pow) && uniform(y.operand(1)) == exponent)) {
    return bare(y.operand(0));
  }
  const bool inverts = applies(y, Function::div) && uniform(y.operand(0)) == 1;
  return inverts && exponent < 0 ? as_root(y.operand(1), -exponent) : Value();
}

/// The site's value, which is `rest` times `deviation`, a power of a variance.
Value match_normalize(const Site& site, Value deviation, double exponent, Product rest) {
  Value variance = as_root(deviation, exponent);
  if (!variance) return {};
  double epsilon = 0;
  if (applies(variance, Function::add) && uniform(variance.operand(1))) {
    epsilon = *uniform(variance.operand(1));
    variance = variance.operand(0);
  }
  const Found squares = as_mean_square(variance);
  const Found rows = squares ? squares : as_variance_by_moments(variance);
  if (!rows || !rows->lines_up(deviation) || !(epsilon >= 0)) return {};

  for (const Value factor : rest.factors) {
    Found centered = as_shifted(factor, as_mean);
    if (centered && centered->axes != rows->axes) centered.reset();
    if (squares ? !is_same(factor, rows->x) : centered != rows) continue;
    const Value x = centered ? centered->x : factor;
    rest.remove_factor(factor);
    std::vector<Value> inputs = rest.factors;
    inputs.insert(inputs.end(), {x, bare(x)});
    site.absorb(inputs);
    const Value norm = x.builder().add(Normalize{rows->axes, epsilon, centered.has_value()}, {x});
    return rest.times(cast(norm, factor.element()), site);
  }
  return {};
}

Value match_product(const Site& site, const Product& product) {
  for (const auto list : {&Product::factors, &Product::divisors}) {
    for (int i = 0; i < std::ssize(product.*list); ++i) {
      Product rest = product;
      (rest.*list).erase((rest.*list).begin() + i);
      const double exponent = list == &Product::factors ? -0.5 : 0.5;
      if (const Value norm = match_normalize(site, (product.*list)[i], exponent, rest)) return norm;
    }
  }
  return {};
}

/// TensorFlow writes (x - mean) * k + shift as x * k + (shift - mean * k).
Value match_distributed(const Site& site) {
  const Value scaled = site.value.operand(0);
  const Value offset = unbroadcast(site.value.operand(1));
  if (!applies(scaled, Function::mul) || !applies(offset, Function::sub)) return {};
  const Value k = unbroadcast(scaled.operand(1));
  const Value moved = unbroadcast(offset.operand(1));
  if (!applies(moved, Function::mul) || unbroadcast(moved.operand(1)) != k) return {};
  Product product = Product::of(site, k);
  product.factors.push_back(scaled.operand(0) - unbroadcast(moved.operand(0)));
  const Value norm = match_product(site, product);
  return norm ? norm + offset.operand(0) : Value();
}

Value match_softmax(const Site& site) {
  const Value powers = site.value.operand(0);
  const Value total = unbroadcast(site.value.operand(1));
  const Found sum = as_reduction(total, Combine::sum);
  if (!applies(powers, Function::exp) || !sum || sum->x != powers || sum->axes.size() != 1 ||
      !sum->lines_up(total)) {
    return {};
  }
  const Found shifted =
      as_shifted(powers.operand(0), [](Value y) { return as_reduction(y, Combine::max); });
  if (!shifted || shifted->axes != sum->axes) return {};
  site.absorb({shifted->x});
  return cast(total.builder().add(Softmax{sum->axes[0]}, {shifted->x}), total.element());
}

Value recognize(const Site& site) {
  if (!is_float(site.value.element())) return {};
  if (applies(site.value, Function::add)) return match_distributed(site);
  if (applies(site.value, Function::div)) {
    if (const Value softmax = match_softmax(site)) return softmax;
  }
  return is_whole_product(site) ? match_product(site, Product::of(site, site.value)) : Value();
}

}  // namespace

Graph recognize_norms(const Graph& graph) { return rewrite(graph, recognize); }

}  // namespace stoker::passes
