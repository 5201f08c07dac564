// Each activation is x times, or over, a gate: a + b f(p(x)), where p is a polynomial.

#include <algorithm>
#include <array>

#include "passes/product.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// Coefficients, from the constant up.
using Cubic = std::array<double, 4>;

struct Activation {
  Function function;
  /// It is `scale * x * (offset + f(argument(x)))`, or x over that gate.
  Function f;
  Cubic argument;
  double scale, offset;
  bool divides;
};

constexpr std::array kActivations = {
    Activation{Function::gelu, Function::erf, {0, 0.7071067811865476}, 0.5, 1, false},
    Activation{Function::gelu_tanh,
               Function::tanh,
               {0, 0.7978845608028654, 0, 0.035677408136300125},
               0.5,
               1,
               false},
    Activation{Function::silu, Function::sigmoid, {0, 1}, 1, 0, false},
    Activation{Function::silu, Function::exp, {0, -1}, 1, 1, true},
};

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

/// `y` as a polynomial in the values that `is_variable` picks out.
std::optional<Cubic> as_cubic(Value y, const std::function<bool(Value)>& is_variable,
                              int depth = 0) {
  constexpr int kMaxDepth = 7;
  if (is_variable(y)) return Cubic{0, 1};
  if (const auto value = uniform(y)) return Cubic{*value};
  const auto* op = y.as<Map>();
  if (op == nullptr || depth == kMaxDepth) return std::nullopt;
  const auto operand = [&](int index) {
    return as_cubic(y.operand(index), is_variable, depth + 1);
  };
  const bool is_sum = op->function == Function::add || op->function == Function::sub;
  if (!is_sum && op->function != Function::neg && op->function != Function::mul &&
      op->function != Function::div) {
    return std::nullopt;
  }

  std::optional<Cubic> a = operand(0);
  if (!a) return a;
  if (op->function == Function::neg) return multiply(*a, {-1});
  if (op->function == Function::div) {
    const auto divisor = uniform(y.operand(1));
    return divisor ? multiply(*a, {1 / *divisor}) : std::nullopt;
  }
  const std::optional<Cubic> b = operand(1);
  if (!b) return b;
  if (!is_sum) return multiply(*a, *b);
  for (size_t i = 0; i < a->size(); ++i)
    (*a)[i] += op->function == Function::add ? (*b)[i] : -(*b)[i];
  return a;
}

/// The activation in place of `gate`, which `rest` no longer holds, and of one of rest's factors.
Value match(const Site& site, const Activation& activation, Value gate, Product rest) {
  Value inner;
  const std::optional<Cubic> line = as_cubic(gate, [&](Value y) {
    if (!inner && applies(y, activation.f)) inner = y;
    return y == inner;
  });
  const auto matches = [&](const std::optional<Cubic>& actual, const Cubic& exact) {
    return actual && std::ranges::equal(*actual, exact, [&](double a, double b) {
             return is_close(a, b, gate.element());
           });
  };
  if (!line || (*line)[1] == 0) return {};
  const double slope = (*line)[1];
  if (!matches(line, {slope * activation.offset, slope})) return {};

  const auto x = std::ranges::find_if(rest.factors, [&](Value factor) {
    return matches(as_cubic(inner.operand(0), [&](Value y) { return y == factor; }),
                   activation.argument);
  });
  if (x == rest.factors.end()) return {};
  site.absorb(rest.factors);
  const Value result = map(activation.function, {*x});
  rest.factors.erase(x);
  rest.coefficient *= (activation.divides ? 1 / slope : slope) / activation.scale;
  return rest.times(result, site);
}

Value recognize(const Site& site) {
  if (!is_whole_product(site)) return {};
  const Product product = Product::of(site, site.value);
  for (const Activation& activation : kActivations) {
    const auto gates = activation.divides ? &Product::divisors : &Product::factors;
    for (int i = 0; i < std::ssize(product.*gates); ++i) {
      Product rest = product;
      (rest.*gates).erase((rest.*gates).begin() + i);
      if (const Value found = match(site, activation, (product.*gates)[i], rest)) return found;
    }
  }
  return {};
}

}  // namespace

Graph recognize_activations(const Graph& graph) { return rewrite(graph, recognize); }

}  // namespace stoker::passes
