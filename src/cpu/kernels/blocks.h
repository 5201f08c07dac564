#pragma once

#include <deque>
#include <map>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/onednn.h"
#include "cpu/kernels/tiling.h"

namespace stoker::cpu {

/// A kernel's weights in blocks of features, with oneDNN's kernels for each shape of band that they
/// meet. Constant weights are packed once for the engine, and others in each run.
class Blocks {
 public:
  /// `bias` may be null.
  Blocks(const Binding& binding, const program::Expression& weights, const float* bias,
         const Split& features, std::span<const Band> bands);

  /// Comes before each run's tasks.
  void refresh(Team& team);
  /// Multiplies the input of band number `band`, at `data`, by one block. `out` is dense.
  void run(Worker& worker, size_t band, int64_t block, const void* data, const Matrix& out) const;
  std::string name() const;

 private:
  struct Call {
    const Convolver* convolver;
    const void* weights = nullptr;
  };
  /// One for each block, or none if the sums have no terms.
  using Calls = std::vector<Call>;

  const float* read(Worker& worker, const Range& features) const;
  const Calls& calls_for(Geometry geometry, int workers);
  void pack(Team& team);

  Split features_;
  bool is_product_;
  int64_t depth_;
  Evaluator weights_;
  const float* bias_;
  std::map<Geometry, Convolver> convolvers_;
  std::map<Geometry, Calls> calls_;
  std::vector<const Calls*> calls_by_band_;
  std::vector<PackedWeights*> packed_by_block_;
  std::deque<PackedWeights> own_packed_;
};

}  // namespace stoker::cpu
