#pragma once

#include <compare>
#include <string>

#include "cpu/team.h"
#include "cpu/window.h"

// All that the back end asks of oneDNN. Each call works on the calling thread alone, inside a
// SerialScope.

namespace stoker::cpu {

/// A convolution over dense, channels-last images. With no axes it is a product of `images` rows.
struct Geometry {
  int64_t images, channels, features, groups = 1;
  std::vector<Axis> axes;
  /// A product may be a stack of this many, each with its own input and weights.
  int64_t matrices = 1;
  /// Of the input and the weights. Sums and results are float32.
  DataType type = DataType::float32;
  bool has_bias = false;

  /// The product of one field over the axes, such as the input's pixels.
  int64_t volume(int64_t Axis::* field) const;
  /// The terms in each sum.
  int64_t depth() const { return volume(&Axis::size) * channels / groups; }
  auto operator<=>(const Geometry&) const = default;
};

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
  /// float32: [features, window..., channels / groups], or [matrices, channels, features].
  const void* pack(PackedWeights& weights, const std::function<const float*()>& read) const;
  void run(Worker& worker, const void* input, const void* packed, const float* bias,
           float* output) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// out = scale * a b. The rows or the columns of `b` are dense, as are the others' rows.
void multiply(const Matrix& a, const Matrix& b, const Matrix& out, float scale = 1);

/// Whether the processor multiplies bfloat16 faster than float32.
bool has_fast_bfloat16();

}  // namespace stoker::cpu
