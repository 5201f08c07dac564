#include <cmath>

#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// Adding this to a score leaves nothing of the score, in any float type that can hold it.
constexpr double kAbsorbing = -1e30;
/// A score this low gets no weight beside one that isn't masked.
constexpr double kNegligible = -1e4;

/// `scale * product + bias`, up to the shape.
struct Scores {
  Value product;
  double scale = 1;
  /// May be absent.
  Value bias;
  /// The masks and other terms that went into the bias.
  std::vector<Value> inputs;
  /// The bias gives the right softmax but not the right scores, so no more can be added.
  bool is_final = false;
};
using Found = std::optional<Scores>;

/// The positive constant by which `x` scales its first operand.
std::optional<double> scale_of(Value x) {
  const bool divides = applies(x, Function::div);
  const auto value = divides || applies(x, Function::mul) ? uniform(x.operand(1)) : std::nullopt;
  if (!value || !std::isnormal(*value) || *value < 0) return std::nullopt;
  return divides ? 1 / *value : *value;
}

/// `x` without the constant factors above and between its views, which go into `scale`.
Value unscaled(Value x, double& scale, int depth = 0) {
  if (depth == kMostViews) return x;
  if (const auto factor = scale_of(x)) {
    scale *= *factor;
    return unscaled(x.operand(0), scale, depth + 1);
  }
  return is_view(x.node().op)
             ? x.builder().add(x.node().op, {unscaled(x.operand(0), scale, depth + 1)})
             : x;
}

bool keeps_values(Value x) {
  return x.as<Reshape>() != nullptr ||
         (x.as<Cast>() != nullptr && is_float(x.operand(0).element()));
}

class ScoresMatcher {
 public:
  explicit ScoresMatcher(const Site& site) : site_(site) {}

  Found match(Value x) {
    if (!site_.is_exclusive(x) || --budget_ < 0) return std::nullopt;
    if (x.as<MatMul>() != nullptr) return Scores{x};
    if (keeps_values(x)) {
      Found scores = match(x.operand(0));
      if (scores && scores->bias) scores->bias = reshape(scores->bias, x.shape());
      return scores;
    }
    if (const auto factor = scale_of(x)) return scaled(x.operand(0), *factor);
    if (applies(x, Function::sub)) return shifted(x.operand(0), -x.operand(1));
    if (applies(x, Function::max)) return clamped(x.operand(0), x.operand(1));
    for (const int side : {0, 1}) {
      if (applies(x, Function::add)) {
        if (Found scores = shifted(x.operand(side), x.operand(1 - side))) return scores;
      } else if (applies(x, Function::select)) {
        if (Found scores = masked(x, side)) return scores;
      }
    }
    return std::nullopt;
  }

 private:
  /// Scores to which more can be done in the type of their product.
  Found open(Value x) {
    Found scores = match(x);
    const bool fits = scores && !scores->is_final && x.element() == scores->product.element();
    return fits ? scores : std::nullopt;
  }

  Found scaled(Value x, double factor) {
    Found scores = match(x);
    if (!scores || scores->is_final) return std::nullopt;
    scores->scale *= factor;
    if (scores->bias) scores->bias = scores->bias * factor;
    return scores;
  }

  Found shifted(Value x, Value term) {
    Found scores = open(x);
    if (!scores) return scores;
    scores->bias = scores->bias ? scores->bias + term : term;
    scores->inputs.push_back(term);
    return scores;
  }

  /// Some models keep the sum of two masks from overflowing.
  Found clamped(Value x, Value lowest) {
    Found scores = uniform(lowest).value_or(0) <= kAbsorbing ? open(x) : std::nullopt;
    if (scores && scores->bias) scores->bias = map(Function::max, {scores->bias, lowest});
    return scores;
  }

  /// A select that keeps the scores on one side and has a constant on the other.
  Found masked(Value x, int side) {
    double filling = uniform(x.operand(1 - side)).value_or(0);
    Found scores = filling <= kNegligible ? open(x.operand(side)) : std::nullopt;
    if (!scores) return scores;
    if (filling > kAbsorbing) {
      // A row that is all masked has equal weights, which only an absorbing bias gives too.
      if (scores->bias || x.element() == DataType::float16) return std::nullopt;
      filling = kAbsorbing;
      scores->is_final = true;
    }
    const Value kept = scores->bias ? scores->bias : scalar_like(x, 0);
    const Value dropped = scalar_like(x, filling);
    const Value condition = x.operand(2);
    scores->bias = side == 0 ? select(condition, kept, dropped) : select(condition, dropped, kept);
    scores->inputs.push_back(condition);
    return scores;
  }

  const Site& site_;
  int budget_ = 32;
};

/// The Softmax that gives `weights`, if they are all that it is used for.
Value find_softmax(const Site& site, Value weights, bool& zero_masked_rows) {
  while (site.is_exclusive(weights) && keeps_values(weights)) weights = weights.operand(0);
  if (!site.is_exclusive(weights)) return {};
  zero_masked_rows = applies(weights, Function::select);
  if (zero_masked_rows) {
    const Value test = weights.operand(2);
    if (uniform(weights.operand(0)) != 0 || !applies(test, Function::is_nan) ||
        test.operand(0) != weights.operand(1) || site.uses(weights.operand(1)) > 2) {
      return {};
    }
    weights = weights.operand(1);
  }
  const auto* op = weights.as<Softmax>();
  return op != nullptr && op->axis == weights.rank() - 1 ? weights : Value();
}

bool has_same_matrices(Value a, Value b) {
  return b.rank() >= 2 && a.dim(-1) == b.dim(-1) && a.dim(-2) == b.dim(-2) &&
         product(a.shape()) == product(b.shape());
}

/// The batch and head extents. Where a Reshape has joined them, they are taken from before it.
Shape leading_axes(Value q) {
  if (q.as<Reshape>() != nullptr && q.operand(0).rank() == 4 &&
      has_same_matrices(q, q.operand(0))) {
    q = q.operand(0);
  }
  const std::span<const Dim> batch = std::span(q.shape()).first(q.rank() - 2);
  if (batch.size() < 2) return {product(batch), 1};
  return {product(batch.first(batch.size() - 1)), batch.back()};
}

Value recognize(const Site& site) {
  const Value result = site.value;
  if (result.as<MatMul>() == nullptr) return {};
  bool zero_masked_rows = false;
  const Value weights = result.operand(0);
  const Value softmax = find_softmax(site, weights, zero_masked_rows);
  Found scores = softmax ? ScoresMatcher(site).match(softmax.operand(0)) : std::nullopt;
  if (!scores || softmax.dim(-1) != weights.dim(-1) ||
      !has_same_matrices(weights, scores->product) ||
      scores->product.element() != result.element()) {
    return {};
  }

  const Value q = unscaled(scores->product.operand(0), scores->scale);
  const Value k = unscaled(scores->product.operand(1), scores->scale);
  const Value v = result.operand(1);
  const Shape leading = leading_axes(q);
  const auto with_heads = [&](Value x) {
    const Shape shape = {leading[0], leading[1], x.dim(-2), x.dim(-1)};
    return x.rank() == 2 ? broadcast(x, shape) : reshape(x, shape);
  };
  std::vector<Value> operands = {with_heads(q), move_axis(with_heads(k), 2, 3), with_heads(v)};
  if (scores->bias && uniform(scores->bias) != 0) {
    operands.push_back(with_heads(reshape(scores->bias, weights.shape())));
  }
  scores->inputs.insert(scores->inputs.end(),
                        {scores->product.operand(0), scores->product.operand(1), v});
  site.absorb(scores->inputs);
  return reshape(result.builder().add(Attention{scores->scale, zero_masked_rows}, operands),
                 result.shape());
}

}  // namespace

Graph recognize_attention(const Graph& graph) { return rewrite(graph, recognize); }

}  // namespace stoker::passes
