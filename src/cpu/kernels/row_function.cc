#include "cpu/kernels/kernel.h"
#include "cpu/simd/simd.h"

namespace stoker::cpu {
namespace {

class RowFunction final : public Kernel {
 public:
  RowFunction(const Binding& binding, const program::Stage& stage)
      : operand_(binding, stage.operands.front(), Order::row_major),
        epilogue_(binding, stage.epilogue, Order::row_major) {
    if (const auto* normalize = stage.as<ir::Normalize>()) normalize_ = *normalize;
    const size_t rank = stage.epilogue.shape.size();
    length_ =
        binding.count(stage.epilogue, rank - (normalize_ ? normalize_->axes.size() : 1), rank);
    rows_ = binding.team.split(epilogue_.count() / length_, kRowElements.per(length_));
  }

  void run(Team& team) override {
    team.parallel_for(rows_.count, [this](int64_t task, Worker& worker) {
      const Range rows = rows_[task];
      const Range elements{rows.begin * length_, rows.count * length_};
      const Matrix out = worker.take(rows.count, length_);
      const Matrix in = Matrix::dense(operand_.read(worker, elements, out), rows.count, length_);
      if (normalize_) {
        simd::normalize(in, out, static_cast<float>(normalize_->epsilon), normalize_->center);
      } else {
        simd::softmax(in, out, /*zero_masked_rows=*/false);
      }
      epilogue_.run(worker, elements, out.data);
    });
  }

  std::string name() const override { return normalize_ ? "normalize" : "softmax"; }

 private:
  /// Rows are crossed several times, so they should stay in the first-level cache.
  static constexpr Grain kRowElements = {.least = 2048, .most = 4096};

  Evaluator operand_, epilogue_;
  std::optional<ir::Normalize> normalize_;
  int64_t length_;
  Split rows_;
};

}  // namespace

std::unique_ptr<Kernel> make_row_function(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<RowFunction>(binding, stage);
}

}  // namespace stoker::cpu
