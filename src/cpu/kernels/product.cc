#include "cpu/kernels/factor.h"
#include "cpu/kernels/onednn.h"

namespace stoker::cpu {
namespace {

/// sgemm packs both operands of each tile, which tiles this large make up for.
constexpr Grain kRows = {.least = 32, .most = 256};
constexpr Grain kColumns = {.least = 128, .most = 512, .step = 16};

class Product final : public Kernel {
 public:
  Product(const Binding& binding, const program::Stage& stage)
      : left_(binding, stage.operands[0], Order::last_axis),
        right_(binding, stage.operands[1]),
        epilogue_(binding, stage.epilogue, Order::last_axis),
        matrices_(binding.count(stage.operands[1], 0, stage.operands[1].shape.size() - 2)),
        rows_(binding.team.split(epilogue_.rows() / matrices_, kRows, matrices_)),
        columns_(binding.team.split(epilogue_.columns(), kColumns, matrices_ * rows_.count)) {}

  void run(Team& team) override {
    team.parallel_for(matrices_ * rows_.count * columns_.count, [this](int64_t task,
                                                                       Worker& worker) {
      const int64_t matrix = task / columns_.count / rows_.count;
      const Range columns = columns_[task % columns_.count];
      Range rows = rows_[task / columns_.count % rows_.count];
      rows.begin += matrix * rows_.total;
      const int64_t depth = left_.columns();
      const Matrix left = left_.read(worker, {rows, {0, depth}}, worker.take(rows.count, depth));
      const Matrix out = worker.take(rows.count, columns.count);
      multiply(left, right_.read(worker, matrix, columns), out);
      epilogue_.run(worker, {rows, columns}, out);
    });
  }

  std::string name() const override { return "oneDNN sgemm"; }

 private:
  Evaluator left_;
  Factor right_;
  Evaluator epilogue_;
  int64_t matrices_;
  Split rows_, columns_;
};

}  // namespace

std::unique_ptr<Kernel> make_product(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<Product>(binding, stage);
}

}  // namespace stoker::cpu
