#include "passes/product.h"

#include <algorithm>
#include <cmath>

namespace stoker::passes {
namespace {

bool multiplies(const Node& node) {
  return applies(node, Function::mul) || applies(node, Function::div);
}

void collect(const Site& site, Value x, bool divides, int depth, Product& product) {
  constexpr int kMaxDepth = 5;
  const bool is_private = depth == 0 || (site.is_exclusive(x) && site.is_exclusive(unbroadcast(x)));
  x = unbroadcast(x);
  if (const auto value = uniform(x); value && std::isnormal(*value)) {
    product.coefficient *= divides ? 1 / *value : *value;
  } else if (multiplies(x.node()) && is_private && depth < kMaxDepth) {
    collect(site, x.operand(0), divides, depth + 1, product);
    collect(site, x.operand(1), divides != applies(x, Function::div), depth + 1, product);
  } else {
    (divides ? product.divisors : product.factors).push_back(x);
  }
}

}  // namespace

Product Product::of(const Site& site, Value x) {
  Product product;
  collect(site, x, false, 0, product);
  return product;
}

bool Product::remove_factor(Value x) {
  const auto found = std::ranges::find(factors, x);
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

Value Product::times(Value first, const Site& site) const {
  Value result = first * coefficient;
  for (const Value factor : factors) result = result * factor;
  for (const Value divisor : divisors) result = result / divisor;
  return broadcast(result, site.value.shape());
}

bool is_whole_product(const Site& site) {
  if (!multiplies(site.value.node()) || !is_float(site.value.element())) return false;
  const std::optional<NodeId> user = site.users.only(site.id);
  return !user || !multiplies(site.source[*user]);
}

bool is_close(double constant, double exact, DataType type) {
  const double tolerance = type == DataType::bfloat16  ? 8e-3
                           : type == DataType::float16 ? 1e-3
                           : type == DataType::float32 ? 2e-5
                                                       : 1e-12;
  return std::abs(constant - exact) <= tolerance * std::abs(exact);
}

}  // namespace stoker::passes
