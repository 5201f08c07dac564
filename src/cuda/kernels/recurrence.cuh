// An LSTM or a GRU, all of its steps in one kernel. A cluster takes a few rows of the batch. Its
// warps share out the units and keep what fits of their weights in registers, so a step moves only
// the hidden state, from each warp to every block.
#pragma once

#include "combine.cuh"
#include "ptx_hopper.cuh"

/// `In` is indexed by (step, row, gate, unit), `Bias` by (gate, unit), `First` by (row, state,
/// unit) and `Out` by (step, row, state, unit).
template <class In, class Bias, class First, class Out, class P>
class Recurrence {
 public:
  using Index = typename P::Index;
  using Element = typename P::Element;

  static DEVICE void run(const P& p) {
    __shared__ Shared shared;
    const Barrier arrived{shared_address(shared.barriers)};
    begin_step(p);
    if constexpr (P::kCluster > 1) {
      if (threadIdx.x < 2) arrived[threadIdx.x].init(1);
      publish_barriers();
      cluster_arrive();
    }
    Weights held[P::kHeld > 0 ? P::kHeld : 1];
    UNROLL for (int run = 0; run < P::kHeld; ++run) held[run] = weights_of(p, 0, run);
    wait_for_inputs(p);

    Cell cells[P::kGroups];
    UNROLL for (int group = 0; group < P::kGroups; ++group) cells[group].start(p, group);
    start_hidden(p, shared);
    __syncthreads();
    if constexpr (P::kCluster > 1) cluster_wait();

    // A warp hands on a step's results after it has read the last one's, and no step starts before
    // all of them are in. So two buffers are enough.
#pragma unroll 1
    for (Index step = 0; step < p.steps; ++step) {
      const int now = step % 2;
      const bool is_last = step + 1 == p.steps;
      if constexpr (P::kCluster > 1) {
        if (step > 0) arrived[now].wait((step - 1) / 2 % 2);
        if (threadIdx.x == 0 && !is_last)
          arrived[1 - now].expect(kSlots * P::kRows * sizeof(Element));
      }
      UNROLL for (int group = 0; group < P::kGroups; ++group) {
        Cell& cell = cells[group];
        cell.advance(p, step, multiply(p, held, group, shared.hidden[now]));
        if (!is_last) hand_on(cell, group, shared, 1 - now);
        cell.finish_step(p, step, is_last);
      }
      if constexpr (P::kCluster == 1) __syncthreads();
    }
  }

 private:
  static constexpr int kWarps = P::kThreads / 32, kRuns = ceil_div(P::kUnits, 32);
  static constexpr int kGates = P::kHasMemory ? 4 : 3;
  /// Warps take groups of eight units, of which the last may not exist.
  static constexpr int kSlots = P::kCluster * kWarps * P::kGroups * 8;
  /// An odd number of runs keeps two rows out of each other's banks.
  static constexpr int kPitch = (ceil_div(kSlots, 32) | 1) * 32;

  using Vector = Raw<Element, 8>;
  using Hidden = Element[P::kRows][kPitch];
  /// A lane's share of its unit's weights, over a run of 32 inputs.
  struct Weights {
    Vector gates[4];
  };
  struct Sums {
    float of[4][2];
  };
  struct alignas(16) Shared {
    Hidden hidden[2];
    Element outgoing[kWarps][P::kRows][8];
    uint64 barriers[2];
  };

  static DEVICE int first_unit(int group) {
    return ((blockIdx.x % P::kCluster * P::kGroups + group) * kWarps + threadIdx.x / 32) * 8;
  }
  static DEVICE int unit_of(int group) { return first_unit(group) + threadIdx.x % 32 / 4; }
  static DEVICE int local_row(int i) { return threadIdx.x % 4 * 2 + i; }
  static DEVICE Index batch_row(int row) {
    return Index(blockIdx.x / P::kCluster) * P::kRows + row;
  }

  static DEVICE float sigmoid(float x) {
    return kIsHalf<Element> ? fast::sigmoid(x) : 1 / (1 + expf(-x));
  }
  static DEVICE float tanh(float x) {
    return kIsHalf<Element> ? 2 * fast::sigmoid(2 * x) - 1 : tanhf(x);
  }

  /// One unit in two rows, which is what the tensor cores leave with a lane. Where there is no such
  /// unit or row, it repeats the last.
  struct Cell {
    Index unit, rows[2];
    bool is_unit, is_real[2];
    float bias[kGates], hidden[2], memory[2];
    typename In::Fetched fetched[2][kGates];

    DEVICE void start(const P& p, int group) {
      is_unit = unit_of(group) < P::kUnits;
      unit = smaller(unit_of(group), P::kUnits - 1);
      UNROLL for (int gate = 0; gate < kGates; ++gate) bias[gate] =
          evaluate<Bias>(p, {gate, unit})[0];
      UNROLL for (int i = 0; i < 2; ++i) {
        is_real[i] = is_unit && local_row(i) < P::kRows && batch_row(local_row(i)) < p.batch;
        rows[i] = smaller<Index>(batch_row(local_row(i)), p.batch - 1);
        hidden[i] = evaluate<First>(p, {rows[i], 0, unit})[0];
        memory[i] = P::kHasMemory ? evaluate<First>(p, {rows[i], 1, unit})[0] : 0;
      }
      fetch(p, 0);
    }

    DEVICE void fetch(const P& p, Index step) {
      UNROLL for (int i = 0; i < 2 * kGates; ++i) fetched[i % 2][i / 2] =
          In::fetch(p, {step, rows[i % 2], i / 2, unit});
    }

    DEVICE void advance(const P& p, Index step, const Sums& sums) {
      UNROLL for (int i = 0; i < 2; ++i) {
        const auto given = [&](int gate) {
          return In::apply(p, {step, rows[i], gate, unit}, fetched[i][gate])[0];
        };
        const auto own = [&](int gate) { return sums.of[gate][i] + bias[gate]; };
        const auto opened = [&](int gate) { return sigmoid(given(gate) + own(gate)); };
        if constexpr (P::kHasMemory) {
          memory[i] = opened(2) * memory[i] + opened(0) * tanh(given(3) + own(3));
          hidden[i] = opened(1) * tanh(memory[i]);
        } else {
          const float news = tanh(given(2) + opened(1) * own(2));
          hidden[i] = news + opened(0) * (hidden[i] - news);
        }
      }
    }

    /// What no other warp waits for.
    DEVICE void finish_step(const P& p, Index step, bool is_last) {
      if (!is_last) fetch(p, step + 1);
      UNROLL for (int i = 0; i < 2; ++i) {
        if (!is_real[i]) continue;
        finish<Out>(p, {step, rows[i], 0, unit}, Pack<float, 1>{hidden[i]});
        if (P::kHasMemory) finish<Out>(p, {step, rows[i], 1, unit}, Pack<float, 1>{memory[i]});
      }
    }
  };

  static DEVICE void start_hidden(const P& p, Shared& shared) {
    for (int i = threadIdx.x; i < P::kRows * kPitch; i += P::kThreads) {
      const int row = i / kPitch, unit = i % kPitch;
      const bool is_real = unit < P::kUnits && batch_row(row) < p.batch;
      shared.hidden[0][row][unit] =
          to<Element>(is_real ? evaluate<First>(p, {batch_row(row), 0, unit})[0] : 0.0F);
      if (unit >= kSlots) shared.hidden[1][row][unit] = {};
    }
  }

  static DEVICE Weights weights_of(const P& p, int group, int run) {
    const int unit = smaller(unit_of(group), P::kUnits - 1);
    Weights weights = {};
    UNROLL for (int gate = 0; gate < kGates; ++gate) {
      weights.gates[gate] = read<Vector, true>(
          p.weights + ((gate * P::kUnits + unit) * kRuns + run) * 32 + threadIdx.x % 4 * 8);
    }
    return weights;
  }

  template <class Visit>
  static DEVICE void each_run(const P& p, const Weights* held, int group, Visit visit) {
    UNROLL for (int run = 0; run < P::kHeld; ++run) visit(run, held[run]);
#pragma unroll 2
    for (int run = P::kHeld; run < kRuns; ++run) visit(run, weights_of(p, group, run));
  }

  static DEVICE Sums multiply(const P& p, const Weights* held, int group, const Hidden& hidden) {
    const auto inputs = [&](int row, int run) {
      return read<Vector>(&hidden[row][run * 32 + threadIdx.x % 4 * 8]);
    };
    Sums sums = {};
    if constexpr (kIsHalf<Element>) {
      each_run(p, held, group, [&](int run, const Weights& weights) {
        const Vector column = inputs(threadIdx.x % 32 / 4, run);
        UNROLL for (int gate = 0; gate < 4; gate += 2) {
          mma_vectors<Element>(&sums.of[gate][0], weights.gates[gate].bits,
                               weights.gates[gate + 1].bits, column.bits);
        }
      });
    } else {
      Pack<float, kGates> parts[P::kRows] = {};
      each_run(p, held, group, [&](int run, const Weights& weights) {
        UNROLL for (int row = 0; row < P::kRows; ++row) {
          const Vector column = inputs(row, run);
          UNROLL for (int i = 0; i < 8 * kGates; ++i) parts[row][i % kGates] +=
              weights.gates[i % kGates].bits[i / kGates] * column.bits[i / kGates];
        }
      });
      UNROLL for (int row = 0; row < P::kRows; ++row) {
        const auto total = across_threads<combine::sum, 4>(parts[row]);
        UNROLL for (int gate = 0; gate < kGates; ++gate) {
          if (row / 2 == threadIdx.x % 4) sums.of[gate][row % 2] = total[gate];
        }
      }
    }
    return sums;
  }

  static DEVICE void hand_on(const Cell& cell, int group, Shared& shared, int next) {
    const int lane = threadIdx.x % 32;
    auto& outgoing = shared.outgoing[threadIdx.x / 32];
    UNROLL for (int i = 0; i < 2; ++i) {
      const int row = local_row(i);
      if (row >= P::kRows) continue;
      (P::kCluster > 1 ? outgoing[row][lane / 4] : shared.hidden[next][row][unit_of(group)]) =
          to<Element>(cell.is_unit ? cell.hidden[i] : 0.0F);
    }
    if constexpr (P::kCluster > 1) {
      constexpr int kEach = 16 / sizeof(Element), kPieces = P::kRows * 8 / kEach;
      __syncwarp();
      UNROLL for (int first = 0; first < kPieces * P::kCluster; first += 32) {
        const int rank = (first + lane) / kPieces, start = (first + lane) % kPieces * kEach;
        if (rank >= P::kCluster) break;
        const auto piece = read<Pack<uint32, 4>>(&outgoing[start / 8][start % 8]);
        const Element* place = &shared.hidden[next][start / 8][first_unit(group) + start % 8];
        send(in_block(shared_address(place), rank), piece,
             in_block(shared_address(&shared.barriers[next]), rank));
      }
      __syncwarp();
    }
  }
};
