#include "cpu/kernels/kernel.h"

namespace stoker::cpu {
namespace {

class Map final : public Kernel {
 public:
  Map(const Binding& binding, const program::Stage& stage)
      : expression_(binding, stage.epilogue, Order::any) {
    // A tile has several rows, however long they are, so that a transposition uses whole cache
    // lines.
    const int64_t depth = std::min<int64_t>(expression_.rows(), 16);
    Grain across = kElements.per(depth);
    across.step = kElements.step;
    columns_ =
        binding.team.split(expression_.columns(), across, ceil_div(expression_.rows(), depth));
    rows_ =
        binding.team.split(expression_.rows(), kElements.per(columns_[0].count), columns_.count);
  }

  void run(Team& team) override {
    team.parallel_for(rows_.count * columns_.count, [this](int64_t task, Worker& worker) {
      const Matrix no_anchor{.column_stride = 0};
      expression_.run(worker, {rows_[task / columns_.count], columns_[task % columns_.count]},
                      no_anchor);
    });
  }

  std::string name() const override { return "map"; }

 private:
  Evaluator expression_;
  Split rows_, columns_;
};

}  // namespace

std::unique_ptr<Kernel> make_map(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<Map>(binding, stage);
}

}  // namespace stoker::cpu
