#include <array>

#include "cpu/kernels/factor.h"
#include "cpu/kernels/onednn.h"
#include "cpu/simd/simd.h"

namespace stoker::cpu {
namespace {

/// A task takes some queries of one head, whose scores stay in the second-level cache.
class Attention final : public Kernel {
 public:
  Attention(const Binding& binding, const program::Stage& stage)
      : op_(*stage.as<ir::Attention>()),
        queries_(binding, stage.operands[0], Order::last_axis),
        keys_(binding, flipped(stage.operands[1])),
        values_(binding, stage.operands[2]),
        epilogue_(binding, stage.epilogue, Order::last_axis),
        heads_(binding.count(stage.epilogue, 0, 2)),
        group_size_(heads_ / std::max<int64_t>(binding.count(stage.operands[1], 0, 2), 1)),
        length_(binding.count(stage.operands[1], 2, 3)) {
    constexpr int64_t kMostScores = 65536;
    if (stage.operands.size() > 3) bias_.emplace(binding, stage.operands[3], Order::last_axis);
    const Grain grain{16, std::max<int64_t>(kMostScores / std::max<int64_t>(length_, 1), 48)};
    rows_ = binding.team.split(epilogue_.rows() / heads_, grain, heads_);
  }

  void run(Team& team) override {
    team.parallel_for(heads_ * rows_.count, [this](int64_t task, Worker& worker) {
      const int64_t head = task / rows_.count;
      Range rows = rows_[task % rows_.count];
      rows.begin += head * rows_.total;
      const Range features{0, epilogue_.columns()};
      const Matrix weights = worker.take(rows.count, length_);
      if (length_ > 0) weigh(worker, head, rows, weights);
      const Matrix out = worker.take(rows.count, features.count);
      multiply(weights, values_.read(worker, head / group_size_, features), out);
      epilogue_.run(worker, {rows, features}, out);
    });
  }

  std::string name() const override { return "attention on oneDNN sgemm"; }

 private:
  void weigh(Worker& worker, int64_t head, const Range& rows, const Matrix& scores) const {
    const Range keys{0, length_};
    const int64_t depth = queries_.columns();
    const Matrix queries =
        queries_.read(worker, {rows, {0, depth}}, worker.take(rows.count, depth));
    multiply(queries, keys_.read(worker, head / group_size_, keys), scores,
             static_cast<float>(op_.scale));
    if (bias_) {
      const Matrix bias = bias_->read(worker, {rows, keys}, worker.take(rows.count, length_));
      simd::map(ir::Function::add, std::array{scores, bias}, scores);
    }
    simd::softmax(scores, scores, op_.zero_masked_rows);
  }

  ir::Attention op_;
  Evaluator queries_;
  Factor keys_, values_;
  std::optional<Evaluator> bias_;
  Evaluator epilogue_;
  int64_t heads_, group_size_, length_;
  Split rows_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<Attention>(binding, stage);
}

}  // namespace stoker::cpu
