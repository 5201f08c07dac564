#include "cpu/kernels/kernel.h"
#include "cpu/kernels/weights.h"
#include "cpu/simd/product.h"
#include "cpu/simd/simd.h"

namespace stoker::cpu {
namespace {

using enum ir::Function;

/// Leaves the result in the first operand.
void update(ir::Function function, std::initializer_list<Matrix> operands) {
  simd::map(function, operands, *operands.begin());
}

/// A task takes some rows of the batch through all the steps.
class Recurrence final : public Kernel {
 public:
  Recurrence(const Binding& binding, const program::Stage& stage)
      : op_(*stage.as<ir::Recurrence>()),
        inputs_(binding, stage.operands[0], Order::last_axis),
        bias_(binding, stage.operands[2], Order::last_axis),
        first_(binding, stage.operands[3], Order::last_axis),
        epilogue_(binding, stage.epilogue, Order::last_axis),
        steps_(binding.count(stage.epilogue, 0, 1)),
        batch_(binding.count(stage.epilogue, 1, 2)),
        width_(inputs_.columns()),
        bands_(binding.team.split(batch_, {.least = 1, .most = 48})) {
    const program::Expression weights = program::transposed(stage.operands[1], {2, 0, 1});
    const int64_t columns = op_.gates() * width_;
    const auto pack_all = [&](float* data) {
      binding.team.parallel_for(1, [&](int64_t, Worker& worker) {
        const Matrix all = worker.take(width_, columns);
        Evaluator(binding, weights, Order::row_major)
            .run(worker, Range{0, width_ * columns}, all.data);
        simd::pack(all, {data, width_, columns});
      });
    };
    const int64_t size = simd::Panels::size(width_, columns);
    weights_ = {binding.weights.floats(*key_of(binding, weights), size, pack_all), width_, columns};
  }

  void run(Team& team) override {
    team.parallel_for(bands_.count,
                      [this](int64_t task, Worker& worker) { run_band(worker, bands_[task]); });
  }

  std::string name() const override { return "recurrence"; }

 private:
  /// Runs `code` over a tensor whose rows, from `first` on, each have several gates or states.
  void exchange(Worker& worker, const Evaluator& code, int64_t first, const Matrix& rows) const {
    const int64_t each = rows.columns / width_;
    code.run(worker, {{first * each, rows.rows * each}, {0, width_}},
             Matrix::dense(rows.data, rows.rows * each, width_));
  }

  Matrix part(const Matrix& all, int64_t first, int64_t count = 1) const {
    return all.part({{0, all.rows}, {first * width_, count * width_}});
  }

  void run_band(Worker& worker, const Range& rows) const {
    const Matrix bias = worker.take(1, weights_.columns);
    const Matrix given = worker.take(rows.count, weights_.columns);
    const Matrix own = worker.take(rows.count, weights_.columns);
    const Matrix state = worker.take(rows.count, op_.states() * width_);
    const Matrix result = worker.take(rows.count, state.columns);
    exchange(worker, bias_, 0, bias);
    exchange(worker, first_, rows.begin, state);
    for (int64_t step = 0; step < steps_; ++step) {
      exchange(worker, inputs_, step * batch_ + rows.begin, given);
      multiply(part(state, 0), weights_, bias.row(0), own);
      op_.has_memory ? advance_lstm(given, own, state) : advance_gru(given, own, state);
      copy(state, result);  // An epilogue may work in place.
      exchange(worker, epilogue_, step * batch_ + rows.begin, result);
    }
  }

  void advance_lstm(const Matrix& gates, const Matrix& own, const Matrix& state) const {
    const Matrix hidden = part(state, 0);
    const Matrix memory = part(state, 1);
    const Matrix news = part(gates, 3);
    update(add, {gates, own});
    update(sigmoid, {part(gates, 0, 3)});
    update(tanh, {news});
    update(mul, {news, part(gates, 0)});
    update(mul, {memory, part(gates, 2)});
    update(add, {memory, news});
    simd::map(tanh, {&memory, 1}, hidden);
    update(mul, {hidden, part(gates, 1)});
  }

  void advance_gru(const Matrix& gates, const Matrix& own, const Matrix& hidden) const {
    const Matrix news = part(own, 2);
    update(add, {part(gates, 0, 2), part(own, 0, 2)});
    update(sigmoid, {part(gates, 0, 2)});
    update(mul, {news, part(gates, 1)});
    update(add, {news, part(gates, 2)});
    update(tanh, {news});
    update(sub, {hidden, news});
    update(mul, {hidden, part(gates, 0)});
    update(add, {hidden, news});
  }

  ir::Recurrence op_;
  Evaluator inputs_, bias_, first_, epilogue_;
  int64_t steps_, batch_, width_;
  Split bands_;
  simd::Panels weights_{};
};

}  // namespace

std::unique_ptr<Kernel> make_recurrence(const Binding& binding, const program::Stage& stage) {
  if (!key_of(binding, stage.operands[1])) return make_fallback(binding, stage);
  return std::make_unique<Recurrence>(binding, stage);
}

}  // namespace stoker::cpu
