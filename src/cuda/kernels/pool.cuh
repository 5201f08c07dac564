// Pooling: a thread takes one vector of channels of one result.
#pragma once

#include "combine.cuh"

/// `Window::locate` gives the input's coordinates for a result's pixel and a tap, if it has any.
template <class Combine, class Window, class In, class Out, class P>
DEVICE void pool(const P& p) {
  using Index = typename P::Index;
  begin_step(p);
  const Index vector = Index(swept(p, blockIdx.x, gridDim.x)) * P::kThreads + threadIdx.x;
  // Neighbouring threads go the way that the input's memory does.
  Index outer = vector;
  const Index inner = P::kIsPlanar ? peel(outer, p.pixels) : peel(outer, p.row_vectors);
  const Index pixel = P::kIsPlanar ? inner : outer;
  const Index channel = (P::kIsPlanar ? outer : inner) * In::kWidth;
  wait_for_inputs(p);
  if (vector >= p.vectors) return;

  // Taps go in batches whose loads are all in flight at once.
  constexpr int kBatch = Window::kTaps <= 25 ? Window::kTaps : 8;
  auto total = splat<In::kWidth>(Combine::template identity<typename In::Value>());
  for (int first = 0; first < Window::kTaps; first += kBatch) {
    typename In::At at[kBatch];
    typename In::Fetched fetched[kBatch] = {};
    bool inside[kBatch];
    UNROLL for (int i = 0; i < kBatch; ++i) {
      inside[i] = first + i < Window::kTaps && Window::locate(p, pixel, first + i, channel, at[i]);
      if (inside[i]) fetched[i] = In::fetch(p, at[i]);
    }
    UNROLL for (int i = 0; i < kBatch; ++i) {
      if (inside[i]) accumulate<Combine>(total, In::apply(p, at[i], fetched[i]));
    }
  }
  finish<Out>(p, {pixel, channel}, total);
}
