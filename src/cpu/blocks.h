#pragma once

#include <deque>
#include <map>

#include "cpu/kernel.h"
#include "cpu/onednn.h"

namespace stoker::cpu {

/// A kernel's weights in blocks of features, with oneDNN's kernels for each shape of input that
/// they meet. Constant weights are packed once for the engine, and others in each run.
class Blocks {
 public:
  /// Gives a block's weights as Convolver::pack reads them.
  using Reader = std::function<const float*(Worker&, const Range& features)>;

  struct Call {
    const Convolver* convolver;
    const void* weights = nullptr;
  };
  /// One for each block, or none if the sums have no terms.
  using Calls = std::vector<Call>;

  Blocks(const Binding& binding, const program::Expression& weights, const Split& features,
         std::span<const Geometry> inputs, Reader reader, const float* bias = nullptr);

  /// Comes before each run's tasks.
  void refresh(Team& team);
  /// Multiplies input number `input`, at `data`, by one block. `out` is dense.
  void run(Worker& worker, size_t input, int64_t block, const void* data, const Matrix& out) const;
  std::string name() const;

 private:
  const Calls& calls_for(Geometry geometry, int workers);
  void pack(Team& team);

  Split features_;
  Reader reader_;
  const float* bias_;
  std::map<Geometry, Convolver> convolvers_;
  std::map<Geometry, Calls> calls_;
  std::vector<const Calls*> calls_by_input_;
  std::vector<PackedWeights*> packed_by_block_;
  std::deque<PackedWeights> own_packed_;
};

/// Shares the blocks among the threads, each of which then reads all of the input and a part of
/// the weights, if the weights are the larger. Otherwise there is one share.
Split share_blocks(const Geometry& whole, const Split& features, const Team& team);

/// Fewer multiplications than this aren't worth a task.
inline constexpr int64_t kLeastProducts = 1 << 18;
/// Blocks are multiples of the widest tile of oneDNN's kernels.
inline constexpr int64_t kFeatureStep = 64;

}  // namespace stoker::cpu
