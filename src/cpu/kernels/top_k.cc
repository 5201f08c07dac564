#include <cmath>
#include <numeric>

#include "cpu/kernels/kernel.h"

namespace stoker::cpu {
namespace {

/// NaN is the largest.
bool is_larger(float a, float b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

class TopK final : public Kernel {
 public:
  TopK(const Binding& binding, const program::Stage& stage)
      : operand_(binding, stage.operands.front(), Order::row_major),
        epilogue_(binding, stage.epilogue, Order::row_major, DataType::int64),
        largest_(stage.as<ir::TopK>()->largest),
        length_(binding.extents(stage.operands.front()).back()),
        count_(binding.extents(stage.epilogue).back()),
        rows_(binding.team.split(epilogue_.count() / count_, kElements.per(length_))) {}

  void run(Team& team) override {
    team.parallel_for(rows_.count, [this](int64_t task, Worker& worker) {
      const Range rows = rows_[task];
      const float* in = operand_.read(worker, Range{rows.begin * length_, rows.count * length_},
                                      worker.take(rows.count, length_));
      // A row sorts where its results go, and the next overwrites what is beyond them.
      auto* out = reinterpret_cast<int64_t*>(
          worker.take(1, rows.count * count_ + length_, DataType::int64).data);
      for (int64_t row = 0; row < rows.count; ++row) choose(in + row * length_, out + row * count_);
      epilogue_.run(worker, Range{rows.begin * count_, rows.count * count_}, out);
    });
  }

  std::string name() const override { return "top k"; }

 private:
  void choose(const float* row, int64_t* indices) const {
    const auto is_better = [this](float a, float b) {
      return largest_ ? is_larger(a, b) : is_larger(b, a);
    };
    if (count_ == 1) {
      *indices = std::min_element(row, row + length_, is_better) - row;
      return;
    }
    std::iota(indices, indices + length_, 0);
    std::partial_sort(indices, indices + count_, indices + length_, [&](int64_t a, int64_t b) {
      return a < b ? !is_better(row[b], row[a]) : is_better(row[a], row[b]);
    });
  }

  Evaluator operand_, epilogue_;
  bool largest_;
  int64_t length_, count_;
  Split rows_;
};

}  // namespace

std::unique_ptr<Kernel> make_top_k(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<TopK>(binding, stage);
}

}  // namespace stoker::cpu
