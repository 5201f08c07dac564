// Attention for so few queries that tiles of them would leave the GPU idle, as in a decoder's step.
// A cluster takes one query and shares out its keys, each to a few lanes that keep a running
// softmax of their own.
#pragma once

#include "combine.cuh"
#include "ptx_hopper.cuh"

/// All are indexed by (batch, head, row, column). `Bias` may be None.
template <class Queries, class Keys, class Values, class Bias, class Out, class P>
class FewQueries {
 public:
  using Index = typename P::Index;

  DEVICE explicit FewQueries(const P& p) : p_(p), batch_(blockIdx.x / P::kCluster) {
    query_ = peel(batch_, p.queries);
    head_ = peel(batch_, p.heads);
  }

  DEVICE void run() {
    __shared__ Share inbox[P::kCluster][P::kLanes];
    __shared__ uint64 barrier;
    const Barrier arrived{shared_address(&barrier)};
    const int rank = blockIdx.x % P::kCluster;
    begin_step(p_);
    if constexpr (P::kCluster > 1) {
      if (threadIdx.x == 0) arrived.init(1);
      publish_barriers();
      cluster_arrive();
    }
    wait_for_inputs(p_);

    Share share = across_block(own_keys(rank));
    if constexpr (P::kCluster > 1) cluster_wait();
    if (threadIdx.x >= P::kLanes) return;
    if constexpr (P::kCluster > 1) {
      const auto pieces = bit_cast<Pack<Pack<uint32, 4>, 3>>(share);
      const uint32 to = in_block(shared_address(&inbox[rank][threadIdx.x]), 0);
      UNROLL for (int i = 0; i < 3; ++i) send(to + 16 * i, pieces[i], in_block(arrived.address, 0));
      if (rank > 0) return;
      if (threadIdx.x == 0) arrived.expect(sizeof(inbox));
      arrived.wait(0);
      UNROLL for (int from = 1; from < P::kCluster; ++from) share.add(inbox[from][threadIdx.x]);
    }

    const bool is_zero = share.sums[8] == 0 && (P::kZeroesMaskedRows || p_.keys == 0);
    Vector result;
    UNROLL for (int i = 0; i < 8; ++i) result[i] = is_zero ? 0 : share.sums[i] / share.sums[8];
    if (column() < P::kValueSize) finish<Out>(p_, {batch_, head_, query_, column()}, result);
  }

 private:
  static constexpr int kSlots = P::kThreads / P::kLanes, kBatch = 4;
  using Vector = Pack<float, 8>;

  /// What some keys give: a lane's weighted values and then the weights' total, as they are if the
  /// largest score has the weight 1.
  struct alignas(16) Share {
    Pack<float, 9> sums = {};
    float largest = -infinity();

    DEVICE float weight_of(float score) const {
      return expf(score - (largest == -infinity() ? 0 : largest));
    }
    DEVICE void raise_to(float score) {
      const float before = largest;
      largest = fmaxf(largest, score);
      const float factor = weight_of(before);
      UNROLL for (int i = 0; i < 9; ++i) sums[i] *= factor;
    }
    DEVICE void add(Share other) {
      raise_to(other.largest);
      other.raise_to(largest);
      accumulate<combine::sum>(sums, other.sums);
    }
  };

  static DEVICE Index column() { return threadIdx.x % P::kLanes * 8; }

  DEVICE Share own_keys(int rank) const {
    const Index end = P::kCausal ? p_.keys - (p_.queries.value - 1 - query_) : p_.keys;
    const Index group = head_ / P::kGroupSize;
    const bool has_depth = column() < P::kKeySize, has_width = column() < P::kValueSize;
    const Vector q =
        has_depth ? evaluate<Queries>(p_, {batch_, head_, query_, column()}) : Vector{};
    Share share;
#pragma unroll 1
    for (Index first = rank * kSlots; first < end; first += kBatch * P::kCluster * kSlots) {
      const auto key = [&](int i) {
        return Index(first + i * P::kCluster * kSlots + threadIdx.x / P::kLanes);
      };
      const auto at = [&](int i) { return typename Keys::At{batch_, group, key(i), column()}; };
      typename Keys::Fetched keys[kBatch] = {};
      typename Values::Fetched values[kBatch] = {};
      Pack<float, kBatch> scores = {}, bias = {};
      UNROLL for (int i = 0; i < kBatch; ++i) {
        if (key(i) >= end) continue;
        if (has_depth) keys[i] = Keys::fetch(p_, at(i));
        if (has_width) values[i] = Values::fetch(p_, at(i));
        if constexpr (!kSame<Bias, None>)
          bias[i] = evaluate<Bias>(p_, {batch_, head_, query_, key(i)})[0];
      }
      UNROLL for (int i = 0; i < kBatch; ++i) {
        const Vector k = Keys::apply(p_, at(i), keys[i]);
        UNROLL for (int j = 0; j < 8; ++j) scores[i] += q[j] * k[j];
      }
      scores = across_threads<combine::sum, P::kLanes>(scores);
      float largest = -infinity();
      UNROLL for (int i = 0; i < kBatch; ++i) {
        scores[i] = key(i) < end ? scores[i] * P::kScale + bias[i] : -infinity();
        largest = fmaxf(largest, scores[i]);
      }
      share.raise_to(largest);
      UNROLL for (int i = 0; i < kBatch; ++i) {
        const float weight = share.weight_of(scores[i]);
        const Vector v = Values::apply(p_, at(i), values[i]);
        UNROLL for (int j = 0; j < 8; ++j) share.sums[j] += weight * v[j];
        share.sums[8] += weight;
      }
    }
    return share;
  }

  static DEVICE Share across_block(Share share) {
    share.raise_to(across_threads<combine::max, P::kThreads, 1, P::kThreads>(
        Pack<float, 1>{share.largest})[0]);
    share.sums = across_threads<combine::sum, kSlots, P::kLanes, P::kThreads>(share.sums);
    return share;
  }

  const P& p_;
  Index batch_, head_, query_;
};
