#pragma once

#include <compare>
#include <string>

#include "cpu/kernels/window.h"
#include "cpu/team.h"

// All that the back end asks of oneDNN. Each call works on the calling thread alone, inside a
// SerialScope.

namespace stoker::cpu {

/// oneDNN has kernels for at most this many axes.
inline constexpr size_t kMostSpatialAxes = 3;

/// One set of weights, in each layout that a Convolver has needed. Threads may share it.
class PackedWeights {
 public:
  PackedWeights();
  ~PackedWeights();
  void clear();

 private:
  friend class Convolver;
  struct State;
  std::unique_ptr<State> state_;
};

/// oneDNN's kernel for one geometry. The workers of one team may run it at once.
class Convolver {
 public:
  Convolver(const Geometry& geometry, int workers);
  ~Convolver();

  /// oneDNN's name for it.
  std::string name() const;
  /// `weights` as this kernel reads them. If they must be packed first, `read` gives them as dense
  /// float32: [features, window..., channels / groups], or [channels, features].
  const void* pack(PackedWeights& weights, const std::function<const float*()>& read) const;
  void run(Worker& worker, const void* input, const void* packed, const float* bias,
           void* output) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// out = scale * a b. The rows or the columns of `b` are dense, as are the others' rows.
void multiply(const Matrix& a, const Matrix& b, const Matrix& out, float scale = 1);

/// Whether the processor multiplies bfloat16 faster than float32.
bool has_fast_bfloat16();

/// Whether it multiplies any 8-bit input exactly. Without VNNI, pairs of products saturate in 16
/// bits, which only unsigned inputs of at most 128 never do.
bool has_exact_bytes();

}  // namespace stoker::cpu
