#include <array>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/window.h"
#include "cpu/simd/simd.h"

namespace stoker::cpu {
namespace {

/// The taps of one output that fall on the input: the first one's position, and their number.
Range taps_of(const Axis& axis, int64_t position) {
  const auto [first, count] = axis.taps_inside(position);
  return {count > 0 ? axis.origin(position) + first * axis.dilation : 0, count};
}

ir::Function function_of(ir::Combine combine) {
  switch (combine) {
    case ir::Combine::sum: return ir::Function::add;
    case ir::Combine::product: return ir::Function::mul;
    case ir::Combine::min: return ir::Function::min;
    case ir::Combine::max: break;
  }
  return ir::Function::max;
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
        slide(merge_lines(worker, line, spare, merged), out);
        epilogue_.run(worker, {{line * last.output, last.output}, {0, channels}}, out);
      }
    });
  }

  std::string name() const override { return "pool"; }

 private:
  /// Returns dense memory, which is `merged` unless the window has one line that can stay in place.
  Matrix merge_lines(Worker& worker, int64_t line, const Matrix& spare,
                     const Matrix& merged) const {
    std::optional<Matrix> so_far;
    each_source(line, static_cast<int>(axes_.size()) - 2, 0, 1, [&](int64_t source) {
      const Tile tile{{source * merged.rows, merged.rows}, {0, merged.columns}};
      const Matrix in = input_.read_dense(worker, tile, so_far ? spare : merged);
      if (so_far) simd::map(function_of(combine_), std::array{*so_far, in}, merged);
      so_far = so_far ? merged : in;
    });
    if (!so_far) fill(merged, simd::identity(combine_));
    return so_far.value_or(merged);
  }

  void slide(const Matrix& line, const Matrix& out) const {
    const Axis& axis = axes_.back();
    // The windows that lie wholly on the line are done at once.
    const int64_t reach = (axis.size - 1) * axis.dilation;
    const int64_t inner_end =
        std::min(ceil_div(axis.input + axis.before - reach, axis.stride), axis.output);
    for (int64_t position = 0; position < axis.output;) {
      const Range taps = taps_of(axis, position);
      const int64_t count = taps.count == axis.size ? inner_end - position : 1;
      Matrix window = Matrix::dense(line.row(taps.begin), taps.count, line.columns);
      window.row_stride *= axis.dilation;
      simd::combine_sliding(combine_, window, axis.stride * line.columns,
                            out.part({{position, count}, {0, out.columns}}));
      position += count;
    }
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
