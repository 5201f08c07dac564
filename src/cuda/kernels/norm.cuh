// Softmax and Normalize along rows. A team of threads shares a row, and keeps it in registers if
// `P::kHeld` vectors a thread are enough; with 0 it reads the row again for each sweep.
#pragma once

#include "combine.cuh"

template <class In, class Out, class P>
class TeamRow {
 public:
  using Index = typename P::Index;
  using Value = typename In::Value;
  using Values = Pack<Value, In::kWidth>;

  DEVICE explicit TeamRow(const P& p) : p_(p) {
    begin_step(p);
    const Index row =
        Index(swept(p, blockIdx.x, gridDim.x)) * (P::kThreads / P::kTeam) + threadIdx.x / P::kTeam;
    is_real_ = row < p.rows;
    row_ = is_real_ ? row : 0;
    wait_for_inputs(p);
    typename In::Fetched fetched[kSlots];
    UNROLL for (int i = 0; i < P::kHeld; ++i) {
      fetched[i] = In::fetch(p, held(i));
      if constexpr (kFetchesAhead) fetched_[i] = Out::fetch(p, held(i));
    }
    UNROLL for (int i = 0; i < P::kHeld; ++i) values_[i] = In::apply(p, held(i), fetched[i]);
  }

  /// Combines `term` of each element.
  template <class Combine, class Term>
  DEVICE Value reduce(Term term) const {
    auto total = splat<In::kWidth>(Combine::template identity<Value>());
    sweep([&](int, Index, Values values) {
      UNROLL for (int i = 0; i < In::kWidth; ++i) total[i] = Combine::of(total[i], term(values[i]));
    });
    return across_threads<Combine, P::kTeam, 1, P::kThreads>(across_lanes<Combine>(total))[0];
  }

  /// Gives the epilogue `result` of each element.
  template <class Result>
  DEVICE void finish(Result result) const {
    if (!is_real_) return;
    sweep([&](int slot, Index column, Values values) {
      UNROLL for (int i = 0; i < In::kWidth; ++i) values[i] = result(values[i]);
      Out::apply(p_, {row_, column},
                 kFetchesAhead ? fetched_[slot] : Out::fetch(p_, {row_, column}), values);
    });
  }

 private:
  static constexpr int kSlots = P::kHeld > 0 ? P::kHeld : 1;
  static constexpr bool kFetchesAhead = P::kHeld == 1;

  static DEVICE Index column(Index i) {
    return (i * P::kTeam + threadIdx.x % P::kTeam) * In::kWidth;
  }
  DEVICE Pack<Index, 2> held(int i) const { return {row_, column(i) < p_.length ? column(i) : 0}; }

  template <class Visit>
  DEVICE void sweep(Visit visit) const {
    if constexpr (P::kHeld > 0) {
      UNROLL for (int i = 0; i < P::kHeld; ++i) {
        if (column(i) < p_.length) visit(i, column(i), values_[i]);
      }
    } else {
#pragma unroll 2
      for (Index i = 0; column(i) < p_.length; ++i)
        visit(0, column(i), evaluate<In>(p_, {row_, column(i)}));
    }
  }

  const P& p_;
  Index row_;
  bool is_real_;
  Values values_[kSlots];
  typename Out::Fetched fetched_[kSlots];
};

template <class In, class Out, class P>
DEVICE void softmax(const P& p) {
  using Value = typename In::Value;
  const TeamRow<In, Out, P> row(p);
  const Value largest = row.template reduce<combine::max>([](Value x) { return x; });
  const auto weight = [&](Value x) { return exp(x - largest); };
  const Value scale = Value(1) / row.template reduce<combine::sum>(weight);
  row.finish([&](Value x) { return weight(x) * scale; });
}

template <class In, class Out, class P>
DEVICE void normalize(const P& p) {
  using Value = typename In::Value;
  const TeamRow<In, Out, P> row(p);
  const Value share = Value(1) / Value(p.length);
  Value mean = 0;
  if constexpr (P::kCenter)
    mean = share * row.template reduce<combine::sum>([](Value x) { return x; });
  const Value squares =
      row.template reduce<combine::sum>([&](Value x) { return (x - mean) * (x - mean); });
  const Value scale = rsqrt(squares * share + Value(P::kEpsilon));
  row.finish([&](Value x) { return (x - mean) * scale; });
}
