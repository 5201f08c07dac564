#include <algorithm>
#include <array>
#include <cmath>

#include "passes/filters.h"
#include "passes/quantized.h"
#include "passes/rewrites.h"
#include "passes/scaling.h"

namespace stoker::passes {
namespace {

bool is_integer_product(const Node& node) {
  return is_product(node) && node.type.element == DataType::int32;
}

/// Whether it adds, or multiplies by what is stored.
bool is_linear(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool scales = applies(node, Function::mul) && is_stored(graph, node.inputs[1]);
  return node.type.element == DataType::float32 &&
         (scales || applies(node, Function::add) || applies(node, Function::sub));
}

/// The factor of `x * factor`, if that is a finite scalar or a vector of them for the channels.
Value factor_of(Value y) {
  if (!applies(y, Function::mul)) return {};
  const Value factor = unbroadcast(y.operand(1));
  if (!is_stored(factor) || !y.builder().is_constant(factor) || !is_per_channel(factor)) return {};
  const auto is_finite = [](double value) { return std::isfinite(value); };
  return std::ranges::all_of(y.builder().literal(factor)->floats(), is_finite) ? factor : Value();
}

/// A constant, plus values times constants.
class Sum {
 public:
  explicit Sum(const Site& site) : site_(site), offset_(scalar_like(site.value, 0)) {
    add(site.value, scalar_like(site.value, 1), 0);
  }

  bool has_integers() const { return std::ranges::any_of(terms_, &Term::is_integer); }

  /// One multiply-add for each term, beginning with the one that is computed last.
  Value value() {
    std::vector<Value> inputs;
    for (const Term& term : terms_) inputs.push_back(term.x);
    join_products();
    site_.absorb(inputs);
    std::ranges::stable_partition(terms_, [&](const Term& term) { return is_own_product(term); });
    Value total = offset_;
    for (const Term& term : terms_) total = term.x * term.factor + total;
    return broadcast(total, site_.value.shape());
  }

 private:
  struct Term {
    Value x, factor;
    bool is_integer() const { return x.as<Cast>() != nullptr && !is_float(x.operand(0).element()); }
  };

  void add(Value x, Value factor, int depth) {
    constexpr int kMaxDepth = 8;
    if (const auto codes = is_elementwise(x.node()) ? Dequantized::of(x) : std::nullopt) {
      // Each reader scales the codes itself, so that they are stored only once.
      terms_.push_back({cast(codes->codes, DataType::float32), factor * codes->scale});
      offset_ = offset_ + factor * codes->shift;
    } else if (depth == kMaxDepth || (depth > 0 && !site_.is_exclusive(x))) {
      terms_.push_back({x, factor});
    } else if (const Value inner = factor_of(x)) {
      add(x.operand(0), factor * inner, depth + 1);
    } else if (const std::optional<Adjustment> shift = as_shift(x)) {
      offset_ = offset_ + factor * shift->constant;
      add(shift->x, factor, depth + 1);
    } else if (applies(x, Function::add) && !is_stored(x.operand(1))) {
      for (const Value part : operands_of(x)) add(part, factor, depth + 1);
    } else {
      terms_.push_back({x, factor});
    }
  }

  /// Lets two products be added before they are scaled, so that they can share an accumulator.
  void join_products() {
    std::vector<Term*> pair;
    for (Term& term : terms_) {
      if (is_own_product(term)) pair.push_back(&term);
    }
    if (pair.size() != 2) return;
    const std::array products = {pair[0]->x.operand(0), pair[1]->x.operand(0)};
    std::array weights = {scaled_weights(*pair[0]), scaled_weights(*pair[1])};
    if (weights[0].depth + weights[1].depth > kMostIntegerDepth) return;
    const auto steps = take_steps(weights, INT8_MAX, DataType::float32);
    if (!steps) return;

    Builder& builder = offset_.builder();
    const auto redone = [&](int i) {
      builder.set_origins(products[i].node().origins);
      return weights[i].multiply(products[i], products[i].operand(0), DataType::int8);
    };
    const Value first = redone(0);
    *pair[0] = {cast(first + redone(1), DataType::float32),
                channel_constant(builder, DataType::float32, *steps)};
    terms_.erase(terms_.begin() + (pair[1] - terms_.data()));
  }

  /// Whether a term is a product of 8-bit codes and constants that nothing else reads.
  bool is_own_product(const Term& term) const {
    if (!term.is_integer()) return false;
    const Value sums = term.x.operand(0);
    return is_integer_product(sums.node()) && is_8_bit(sums.operand(0).element()) &&
           site_.is_exclusive(term.x) && site_.is_exclusive(sums) &&
           sums.builder().is_constant(sums.operand(1)) && product(sums.operand(1).shape()) != 0 &&
           (sums.as<Conv>() != nullptr || sums.operand(1).rank() == 2);
  }

  static Filters scaled_weights(const Term& term) {
    Filters weights = Filters::of(term.x.operand(0));
    const std::vector<double> factors = term.x.builder().literal(term.factor)->floats();
    for (int64_t channel = 0; channel < weights.count(); ++channel) {
      const auto factor = static_cast<float>(factors[channel % factors.size()]);
      for (float& weight : weights.row(channel)) weight *= factor;
    }
    return weights;
  }

  const Site& site_;
  std::vector<Term> terms_;
  Value offset_;
};

}  // namespace

Graph fold_dequantization(const Graph& graph) {
  if (!has_codes(graph)) return graph;
  const std::vector<bool> follows_integers = descendants(graph, is_integer_product);
  return rewrite(graph, [&](const Site& site) -> Value {
    const std::optional<NodeId> user = site.users.only(site.id);
    if (!follows_integers[site.id] || !is_linear(graph, site.id) ||
        (user && is_linear(graph, *user))) {
      return {};
    }
    Sum sum(site);
    return sum.has_integers() ? sum.value() : Value();
  });
}

}  // namespace stoker::passes
