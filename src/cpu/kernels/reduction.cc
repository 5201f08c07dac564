#include "cpu/kernels/kernel.h"
#include "cpu/simd/simd.h"

namespace stoker::cpu {
namespace {

/// An operand as [outer, depth, inner], to be combined along the depth.
struct Arrangement {
  program::Expression operand;
  int64_t outer, depth, inner;
};

Arrangement arrange(const Binding& binding, const program::Expression& operand,
                    const ir::Axes& reduced) {
  constexpr int64_t kShortDepth = 16;
  const std::vector<int64_t> extents = binding.extents(operand);
  int64_t depth = 1;
  for (const int axis : reduced) depth *= extents[axis];
  int boundary = reduced.empty() ? 0 : reduced.back();
  // Vectors run along the kept axes where the reduced ones would not fill them.
  if (depth < kShortDepth &&
      binding.count(operand, boundary + !reduced.empty(), extents.size()) < 4) {
    boundary = 0;
  }
  ir::Axes order = ir::all_axes(extents.size());
  const auto group = [&](int axis) {
    return std::ranges::binary_search(reduced, axis) ? 1 : (axis < boundary ? 0 : 2);
  };
  std::ranges::stable_sort(order, {}, group);
  Arrangement result{transposed(operand, order), 1, depth, 1};
  for (const int axis : order) {
    if (group(axis) != 1) (group(axis) == 0 ? result.outer : result.inner) *= extents[axis];
  }
  return result;
}

/// A long depth is cut into parts whose results are then combined, which shares out the work and
/// keeps sums accurate. The cuts don't depend on the number of threads, so neither do the results.
class Reduction final : public Kernel {
 public:
  Reduction(const Binding& binding, const program::Stage& stage, const Arrangement& arranged)
      : combine_(stage.as<ir::Reduce>()->combine),
        operand_(binding, arranged.operand, Order::row_major),
        epilogue_(binding, stage.epilogue, Order::row_major),
        inner_(arranged.inner, kWidest),
        depth_(arranged.depth, std::max(kElements.most / inner_[0].count, kLeastPart)) {
    // Several outer positions make one task only if their elements are consecutive.
    const bool whole = inner_.count == 1 && depth_.count <= 1;
    outer_ = whole ? binding.team.split(arranged.outer, kElements.per(depth_.total * inner_.total))
                   : Split(arranged.outer, 1);
    if (depth_.count > 1) partials_.resize(depth_.count * epilogue_.count());
  }

  void run(Team& team) override {
    const int64_t tiles = outer_.count * inner_.count;
    if (depth_.count > 1) {
      team.parallel_for(tiles * depth_.count, [this](int64_t task, Worker& worker) {
        const Tile tile = tile_of(task / depth_.count);
        const int64_t part = task % depth_.count;
        combine(worker, tile, depth_[part], partials().row(part) + results_of(tile).begin);
      });
    }
    team.parallel_for(tiles, [this](int64_t task, Worker& worker) {
      const Tile tile = tile_of(task);
      const Range results = results_of(tile);
      float* out = worker.take(1, results.count).row(0);
      if (depth_.count > 1) {
        simd::combine_down(combine_, partials().part({{0, depth_.count}, results}), nullptr, out);
      } else {
        combine(worker, tile, {0, depth_.total}, out);
      }
      epilogue_.run(worker, results, out);
    });
  }

  std::string name() const override { return inner_.total == 1 ? "reduce across" : "reduce down"; }

 private:
  static constexpr int64_t kWidest = 2048;
  static constexpr int64_t kLeastPart = 64;

  Tile tile_of(int64_t index) const {
    return {outer_[index / inner_.count], inner_[index % inner_.count]};
  }
  Range results_of(const Tile& tile) const {
    return {tile.rows.begin * inner_.total + tile.columns.begin,
            tile.rows.count * tile.columns.count};
  }
  Matrix partials() const {
    return Matrix::dense(partials_.data(), depth_.count, epilogue_.count());
  }

  void combine(Worker& worker, const Tile& tile, const Range& depth, float* out) const {
    const auto [outer, inner] = tile;
    const int64_t first = (outer.begin * depth_.total + depth.begin) * inner_.total + inner.begin;
    if (inner_.count > 1) {
      const Matrix spare = worker.take(1, inner.count);
      std::fill_n(out, inner.count, simd::identity(combine_));
      for (int64_t i = 0; i < depth.count; ++i) {
        const float* row =
            operand_.read(worker, Range{first + i * inner_.total, inner.count}, spare);
        simd::combine_down(combine_, Matrix::dense(row, 1, inner.count), out, out);
      }
      return;
    }
    const int64_t block = depth.count * inner.count;
    const float* in =
        operand_.read(worker, Range{first, outer.count * block}, worker.take(outer.count, block));
    if (inner.count == 1) {
      return simd::combine_across(combine_, Matrix::dense(in, outer.count, depth.count), out);
    }
    for (int64_t i = 0; i < outer.count; ++i) {
      simd::combine_down(combine_, Matrix::dense(in + i * block, depth.count, inner.count), nullptr,
                         out + i * inner.count);
    }
  }

  ir::Combine combine_;
  Evaluator operand_, epilogue_;
  Split inner_, depth_, outer_;
  std::vector<float> partials_;
};

}  // namespace

std::unique_ptr<Kernel> make_reduction(const Binding& binding, const program::Stage& stage) {
  const ir::Axes& axes = stage.as<ir::Reduce>()->axes;
  return std::make_unique<Reduction>(binding, stage,
                                     arrange(binding, stage.operands.front(), axes));
}

}  // namespace stoker::cpu
