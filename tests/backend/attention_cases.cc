#include <cmath>
#include <limits>

#include "backend/cases.h"

namespace stoker::testing {
namespace {

using enum DataType;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// `bias` broadcasts, and may be absent.
Value attend(Value q, Value k, Value v, Value bias = {}, bool zero_masked_rows = false) {
  const ir::Attention op{1 / std::sqrt(q.dim(3).value()), zero_masked_rows};
  if (!bias) return q.builder().add(op, {q, k, v});
  return q.builder().add(op, {q, k, v, broadcast(bias, {q.dim(0), q.dim(1), q.dim(2), k.dim(2)})});
}

/// [batch, length, features] as [batch, heads, length, size].
Value split_heads(Value x, int64_t heads) {
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2).value() / heads}), {0, 2, 1, 3});
}

Value join_heads(Value x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

/// Attention over one projection, so that its operands are strided intermediates as in a model.
Value self_attention(Value x, int64_t heads, int64_t size, Value bias = {}) {
  const int64_t width = heads * size;
  const Value all = linear(x, 3 * width);
  const auto part = [&](int i) { return split_heads(slice(all, 2, i * width, width), heads); };
  return join_heads(attend(part(0), part(1), part(2), bias));
}

Value hide_unless(Value visible, double hidden) {
  ir::Builder& builder = visible.builder();
  return select(visible, scalar(builder, float32, 0), scalar(builder, float32, hidden));
}

/// As exporters write it, with the lowest float for a hidden key. The first key is visible.
Value key_mask(Network& net, const Dim& batch, const Dim& length) {
  const Value kept = net.repeating({batch, length}, int64, {1, 1, 0, 1, 0, 0, 1});
  const Value hidden =
      scalar(net, float32, 1) - cast(reshape(kept, {batch, 1, 1, length}), float32);
  return hidden * std::numeric_limits<float>::lowest();
}

Value causal_mask(Network& net, const Dim& length) {
  const Value place = iota(net, length);
  return hide_unless(map(Function::less_equal, {place, unsqueeze(place, 1)}), kHidden);
}

Case heads(int64_t batch, int64_t count, int64_t length, int64_t size) {
  return {"attention_length" + std::to_string(length) + "_size" + std::to_string(size),
          [=](Network& net) -> Outputs {
            return {self_attention(net.normal({batch, length, 16}), count, size)};
          }};
}

Outputs masked_rows(Network& net) {
  const Value q = net.normal({1, 2, 20, 64});
  const Value k = net.normal({1, 2, 150, 64});
  const Value v = net.normal({1, 2, 150, 64});
  // Some rows see nothing, and the rest nothing among their first hundred keys.
  const Value late = map(Function::less, {scalar(net, int64, 100), iota(net, 150)});
  const Value rows = net.repeating({20, 1}, boolean, {1, 0, 1});
  const Value bias = hide_unless(map(Function::bit_and, {rows, late}), kHidden);
  return {attend(q, k, v, bias, true), attend(q, k, v, bias, false)};
}

Value feed_forward(Value x) {
  const int64_t width = x.dim(-1).value();
  return linear(gelu(linear(x, 2 * width)), width);
}

Outputs post_norm_layer(Network& net) {
  const Dim batch = net.symbol("batch");
  const Dim length = net.symbol("length");
  const Value words = net.integers({batch, length}, int64, 0, 49);
  const Value x = layer_norm(gather(net.weights({50, 128}), words, 0));
  const auto project = [&] { return split_heads(linear(x, 128), 2); };
  const Value q = project();
  const Value k = project();
  const Value v = project();
  const Value mixed = join_heads(attend(q, k, v, key_mask(net, batch, length)));
  const Value y = layer_norm(x + linear(mixed, 128));
  return {layer_norm(y + feed_forward(y))};
}

Outputs pre_norm_layer(Network& net) {
  const Value x = linear(net.normal({2, 25, 16}), 128);
  const Value y = x + linear(self_attention(layer_norm(x), 4, 32), 128);
  const Value z = y + feed_forward(layer_norm(y));
  return {linear(squeeze(slice(layer_norm(z), 1, 0, 1), 1), 10), z};
}

}  // namespace

Cases attention_cases() {
  return {
      heads(3, 2, 1, 64),
      heads(2, 3, 17, 40),
      heads(1, 2, 128, 64),
      heads(1, 1, 197, 80),
      heads(1, 1, 384, 32),
      heads(1, 1, 130, 128),
      {"attention_across_sequences",
       [](Network& net) -> Outputs {
         const Value q = net.normal({2, 3, 5, 24});
         const Value k = transpose(net.normal({2, 3, 24, 70}), {0, 1, 3, 2});
         const Value v = broadcast(net.normal({2, 1, 70, 9}), {2, 3, 70, 9});
         return {attend(q, k, v, net.normal({3, 5, 70}))};
       }},
      {"attention_few_queries",
       [](Network& net) -> Outputs {
         const Dim keys = net.symbol("keys");
         const Value k = net.normal({2, 2, keys, 40});
         const Value v = net.normal({2, 2, keys, 72});
         const Value bias = net.repeating({2, 1, 1, keys}, float32, {0, kHidden, 1, kHidden, -2});
         return {attend(net.normal({2, 6, 1, 40}), k, v, bias, true),
                 attend(net.normal({2, 4, 3, 40}), k, k) * 2};
       },
       {{700}, {1}, {2001}, {0}}},
      {"attention_shared_keys",
       [](Network& net) -> Outputs {
         const Value q = net.normal({2, 6, 70, 64});
         const Value k = net.normal({2, 2, 150, 64});
         const Value v = net.normal({2, 2, 150, 64});
         const Value odd = net.normal({2, 1, 9, 5});
         const ir::Attention op{0.125, false};
         return {net.add(op, {q, k, v}), net.add(op, {net.normal({2, 3, 4, 5}), odd, odd})};
       }},
      {"attention_tiled_bias",
       [](Network& net) -> Outputs {
         const Dim batch = net.symbol("batch");
         const Value q = reshape(net.normal({batch, 4, 3, 49, 32}), {batch * 4, 3, 49, 32});
         const Value tiled = broadcast(net.weights({4, 3, 49, 49}), {batch, 4, 3, 49, 49});
         return {attend(q, q, q, reshape(tiled, {batch * 4, 3, 49, 49}))};
       },
       {{3}, {1}}},
      {"attention_strided_bias",
       [](Network& net) -> Outputs {
         const Value x = net.normal({2, 37, 16});
         const Value by_key = slice(net.weights({38}), 0, 1, 37);
         return {self_attention(x, 3, 32, transpose(net.weights({37, 37, 3}), {2, 0, 1})),
                 self_attention(x, 1, 40, by_key)};
       }},
      {"attention_key_mask",
       [](Network& net) -> Outputs {
         const Value x = net.normal({2, 100, 16});
         return {self_attention(x, 2, 64, key_mask(net, 2, 100))};
       }},
      {"attention_padded_batch",
       [](Network& net) -> Outputs {
         // The sequences end early, at once, and late after a hidden start.
         const Value place = iota(net, 400);
         const Value first = net.repeating({3, 1, 1, 1}, int64, {0, 0, 270});
         const Value end = net.repeating({3, 1, 1, 1}, int64, {70, 0, 399});
         const Value visible = map(Function::bit_and, {map(Function::less_equal, {first, place}),
                                                       map(Function::less, {place, end})});
         const Value x = net.normal({3, 400, 16});
         return {
             self_attention(x, 2, 64, hide_unless(visible, std::numeric_limits<float>::lowest()))};
       }},
      {"attention_short_sequences",
       [](Network& net) -> Outputs {
         const Value x = linear(net.normal({net.symbol("batch"), 49, 16}), 96);
         const Value y = linear(net.normal({5, 120, 16}), 128);
         return {self_attention(layer_norm(x), 3, 32, net.weights({3, 49, 49})),
                 self_attention(layer_norm(y), 2, 64, causal_mask(net, 120))};
       },
       {{7}, {1}, {0}}},
      {"attention_causal_open",
       [](Network& net) -> Outputs {
         const Dim length = net.symbol("length");
         return {self_attention(net.normal({1, length, 16}), 1, 64, causal_mask(net, length))};
       },
       {{128}, {1}, {197}, {0}}},
      {"attention_causal",
       [](Network& net) -> Outputs {
         return {self_attention(net.normal({2, 300, 16}), 2, 32, causal_mask(net, 300))};
       }},
      {"attention_masked_rows", masked_rows},
      {"transformer_post_norm_open", post_norm_layer, {{1, 32}, {2, 17}, {1, 1}}},
      {"transformer_pre_norm", pre_norm_layer},
      {"transformer_shifted_windows",
       [](Network& net) -> Outputs {
         const Value x = linear(net.normal({9, 4, 4, 16}), 64);
         return {layer_norm(window_block(window_block(x, 0), 1))};
       }},
      {"transformer_windows_open",
       [](Network& net) -> Outputs {
         return {window_block(net.normal({net.symbol("batch"), 4, 4, 32}), 1)};
       },
       {{3}, {1}, {0}}},
  };
}

}  // namespace stoker::testing
