#include <cmath>

#include "import/onnx/control.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

/// [B, T, heads * width] as [B, T, heads, width].
Value split_heads(Value x, int64_t heads) {
  if (heads < 1 || x.rank() != 3) fail("a tensor of packed heads needs 3 axes and a head count");
  return regroup(x, 2, 3, {heads, floor_div(x.dim(2), heads)});
}

/// Lets neighbouring heads share one, to make `heads` along `axis`.
Value shared_heads(Value x, int axis, const Dim& heads) {
  return repeat(x, axis, floor_div(heads, x.dim(axis)));
}

double scale_of(const Node& n, Value query) {
  const double given = n.real("scale", 0);
  return given != 0 ? given : 1 / std::sqrt(fixed(query.dim(-1), "the width of a head"));
}

/// Which keys each query may see by their positions alone, or null for all. `past` may be null.
Value visible_keys(const Node& n, Value scores, Value past) {
  const Value key = coordinate(scores, 3);
  Value query = coordinate(scores, 2), visible;
  const auto restrict = [&](Value condition) {
    visible = visible ? visible & condition : condition;
  };
  if (past) query = query + past.dim(2);
  if (n.optional(6)) {
    const Value filled_keys = along(as_index(n[6]), 0, 4);
    restrict(key < filled_keys);
    if (!past) query = query + filled_keys - scores.dim(2);
  }
  if (n.flag("is_causal")) restrict(key <= query);
  const int64_t left = n.integer("left_window_size", -1),
                right = n.integer("right_window_size", -1);
  if (left >= 0) restrict(query - key <= Dim(left));
  if (right >= 0) restrict(key - query <= Dim(right));
  return visible;
}

/// What is added to the scores, or null.
Value attention_bias(const Node& n, Value scores, Value past) {
  const Value zero = scalar_like(scores, 0);
  Value bias;
  if (n.optional(3)) {
    const Value mask = n.at_least(3, 1);
    bias = mask.element() == DataType::boolean ? where(mask, zero, -kInfinity)
                                               : cast(mask, scores.element());
    // A mask may leave out the end of a cache, which is then not attended to.
    if (n.optional(6) || (bias.dim(-1) != 1 && scores.dim(3).is_at_least(bias.dim(-1) + 1))) {
      bias = pad_axis(bias, -1, 0, scores.dim(3) - bias.dim(-1), -kInfinity);
    }
  }
  const Value visible = visible_keys(n, scores, past);
  return visible ? where(visible, bias ? bias : zero, -kInfinity) : bias;
}

Variables attention(const Node& n) {
  const bool is_packed = n[0].rank() == 3;
  const auto heads_of = [&](int index, std::string_view count) {
    return is_packed ? move_axis(split_heads(n[index], n.integer(count)), 2, 1)
                     : n.ranked(index, 4);
  };
  const Value query = heads_of(0, "q_num_heads"), past = n.optional(4) ? n.ranked(4, 4) : Value();
  Value keys = heads_of(1, "kv_num_heads"), values = heads_of(2, "kv_num_heads");
  if (past) keys = join({past, keys}, 2);
  if (past) values = join({n[5], values}, 2);
  const auto for_each_head = [&](Value x) {
    const Value shared = cast(shared_heads(x, 1, query.dim(1)), query.element());
    return broadcast(shared, joined(extents(query, 0, 2), {keys.dim(2), x.dim(3)}));
  };
  const Value k = for_each_head(keys), v = for_each_head(values);
  const auto packed = [&](Value y) { return is_packed ? merge(move_axis(y, 1, 2), 2, 4) : y; };

  const double scale = scale_of(n, query), cap = n.real("softcap", 0);
  Values stages{matmul(widen(query), swap_last(widen(k))) * scale};
  const Value bias = attention_bias(n, stages[0], past);
  if (cap <= 0 && !n.wants(3)) {
    Values operands{query, k, v};
    if (bias) operands.push_back(broadcast(cast(bias, query.element()), stages[0].shape()));
    return {packed(n.builder().add(ir::Attention{scale, true}, operands)), keys, values};
  }
  stages.push_back(cap > 0 ? apply(Function::tanh, stages[0] / cap) * cap : stages[0]);
  stages.push_back(bias ? stages[1] + bias : stages[1]);
  const Value is_masked = equal(reduce(Combine::max, stages[2], {3}), -kInfinity);
  stages.push_back(replace(softmax(stages[2], 3), is_masked, 0.0));
  const Value shown = stages[checked_axis(n.integer("qk_matmul_output_mode", 0), 4)];
  return {packed(cast(matmul(stages[3], widen(v)), query.element())), keys, values,
          cast(shown, query.element())};
}

Value flex_attention(const Node& n) {
  const Value query = n.ranked(0, 4);
  const DataType precision = n.type("softmax_precision", {widen(query).element()}).storage;
  const auto operand = [&](int index) {
    return cast(shared_heads(n.ranked(index, 4), 1, query.dim(1)), precision);
  };
  const auto modified = [&](std::string_view name, Value x) {
    if (!n.has(name)) return x;
    const Variables results = n.scope().lower_subgraph(n.graph(name), {x});
    if (results.size() != 1) fail("{} must have one output", name);
    return results[0].value();
  };
  const Value scores =
      modified("score_mod", matmul(operand(0), swap_last(operand(1))) * scale_of(n, query));
  return cast(matmul(modified("prob_mod", softmax(scores, 3)), operand(2)), query.element());
}

Value rotary_embedding(const Node& n) {
  const bool is_packed = n[0].rank() == 3, interleaved = n.flag("interleaved");
  const Value x =
      is_packed ? split_heads(n[0], n.integer("num_heads")) : move_axis(n.ranked(0, 4), 1, 2);
  const Dim width =
      n.integer("rotary_embedding_dim", 0) > 0 ? n.integer("rotary_embedding_dim") : x.dim(3);
  const Dim half = floor_div(width, 2);
  const auto factor = [&](int index) {
    return unsqueeze(n.optional(3) ? gather(n[index], n[3], 0) : n[index], 2);
  };
  const Value real = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value imaginary = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
  const Value rotated =
      stack({factor(1) * real - factor(2) * imaginary, factor(2) * real + factor(1) * imaginary},
            interleaved ? 4 : 3);
  const Value y = join({merge(rotated, 3, 5), slice(x, 3, width, x.dim(3) - width)}, 3);
  return is_packed ? merge(y, 2, 4) : move_axis(y, 2, 1);
}

Variables linear_attention(const Node& n) {
  const std::string_view rule =
      n.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t key_heads = n.integer("kv_num_heads"), query_heads = n.integer("q_num_heads");
  const int64_t heads = n.integer("v_num_heads", 0) > 0 ? n.integer("v_num_heads") : key_heads;
  const int64_t output_heads = std::max(heads, query_heads);
  const Value queries = shared_heads(split_heads(as_float(n[0]), query_heads), 2, output_heads);
  const Value keys = shared_heads(split_heads(as_float(n[1]), key_heads), 2, heads);
  const Value values = split_heads(as_float(n[2]), heads);
  const Value past = n.optional(3) ? n[3] : scalar_like(n[0], 0);

  const auto step = [&](Value time, const Variables& before) {
    const auto now = [&](Value series, int axis) {
      return unsqueeze(gather(series, time, 1), axis);
    };
    Value state = before[0].value(), update = now(values, 2);
    if (rule.starts_with("gated")) {
      state = state * apply(Function::exp, now(split_heads(as_float(n[4]), heads), 3));
    }
    if (rule.ends_with("delta")) {
      update = (update - sum(state * now(keys, 3), {2})) *
               unsqueeze(now(as_float(n.ranked(5, 3)), 2), 3);
    }
    state = state + now(keys, 3) * update;
    const Value read = sum(shared_heads(state, 1, output_heads) * now(queries, 3), {2});
    Trip trip{{state}, {merge(read, 1, 4) * scale_of(n, keys)}};
    if (n.wants(2)) trip.outputs.push_back(state);
    return trip;
  };
  const Value initial = broadcast(as_float(past), {keys.dim(0), heads, keys.dim(3), values.dim(3)});
  const Variables results = loop(n.builder(), keys.dim(1), {initial}, step);
  Variables outputs{cast(move_axis(results[1].value(), 0, 1), n[0].element()),
                    cast(results[0].value(), past.element())};
  if (n.wants(2)) outputs.emplace_back(cast(move_axis(results[2].value(), 0, 1), past.element()));
  return outputs;
}

constexpr Operator kOperators[] = {
    {"Attention", attention},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding, kWiden},
    {"ai.onnx.preview.FlexAttention", flex_attention},
};

}  // namespace

constexpr Family kAttention{"Attention", kOperators};

}  // namespace stoker::import::onnx
