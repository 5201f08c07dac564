#include "cpu/kernel.h"
#include "cpu/simd.h"
#include "cpu/window.h"

namespace stoker::cpu {
namespace {

/// The taps of one output that fall on the input: the first one's position, and their number.
Range taps_of(const Axis& axis, int64_t position) {
  const int64_t origin = axis.origin(position);
  if (origin >= 0 && origin + (axis.size - 1) * axis.dilation < axis.input) {
    return {origin, axis.size};
  }
  const int64_t first = ceil_div(std::max<int64_t>(-origin, 0), axis.dilation);
  const int64_t end = std::min(axis.size, ceil_div(axis.input - origin, axis.dilation));
  return end > first ? Range{origin + first * axis.dilation, end - first} : Range{};
}

/// Works a line at a time, where a line is the last spatial axis with the channels. It combines the
/// input's lines under the window, and then slides along the result.
class Pool final : public Kernel {
 public:
  Pool(const Binding& binding, const program::Stage& stage)
      : combine_(stage.as<ir::Pool>()->combine),
        axes_(axes_of(stage, stage.as<ir::Pool>()->window, binding.sizes)),
        input_(binding, stage.operands.front(), Order::last_axis),
        epilogue_(binding, stage.epilogue, Order::last_axis),
        lines_(binding.team.split(epilogue_.rows() / axes_.back().output,
                                  kElements.per(axes_.back().input * input_.columns()))) {}

  void run(Team& team) override {
    team.parallel_for(lines_.count, [this](int64_t task, Worker& worker) {
      const Axis& last = axes_.back();
      const int64_t channels = epilogue_.columns();
      const Matrix spare = worker.take(last.input, channels);
      const Matrix merged = worker.take(last.input, channels);
      const Matrix out = worker.take(last.output, channels);
      for (int64_t line = lines_[task].begin; line < lines_[task].end(); ++line) {
        merge_lines(worker, line, spare, merged);
        for (int64_t position = 0; position < last.output; ++position) {
          const Range taps = taps_of(last, position);
          Matrix window = Matrix::dense(merged.row(taps.begin), taps.count, channels);
          window.row_stride *= last.dilation;
          simd::combine_down(combine_, window, nullptr, out.row(position));
        }
        epilogue_.run(worker, {{line * last.output, last.output}, {0, channels}}, out);
      }
    });
  }

  std::string name() const override { return "pool"; }

 private:
  void merge_lines(Worker& worker, int64_t line, const Matrix& spare, const Matrix& merged) const {
    const float* so_far = nullptr;
    each_source(line, static_cast<int>(axes_.size()) - 2, 0, 1, [&](int64_t source) {
      const Tile tile{{source * merged.rows, merged.rows}, {0, merged.columns}};
      const Matrix in = input_.read_dense(worker, tile, spare);
      simd::combine_down(combine_, Matrix::dense(in.data, 1, in.rows * in.columns), so_far,
                         merged.row(0));
      so_far = merged.row(0);
    });
    if (so_far == nullptr) fill(merged, simd::identity(combine_));
  }

  /// Visits the input's lines under an output line's window. The axes after `axis` have added
  /// `offset` to their numbers, and neighbours along `axis` are `pitch` lines apart.
  template <class Visit>
  void each_source(int64_t line, int axis, int64_t offset, int64_t pitch,
                   const Visit& visit) const {
    if (axis < 0) return visit(line * pitch + offset);
    const Axis& along = axes_[axis];
    const Range taps = taps_of(along, line % along.output);
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      each_source(line / along.output, axis - 1,
                  offset + (taps.begin + tap * along.dilation) * pitch, pitch * along.input, visit);
    }
  }

  ir::Combine combine_;
  std::vector<Axis> axes_;
  Evaluator input_, epilogue_;
  Split lines_;
};

}  // namespace

std::unique_ptr<Kernel> make_pool(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<Pool>(binding, stage);
}

}  // namespace stoker::cpu
