#include "cpu/kernels/by_rows.h"

#include <array>

namespace stoker::cpu {
namespace {

class ByRows final : public Kernel {
 public:
  ByRows(const Binding& binding, const program::Stage& stage, RowWork work)
      : work_(std::move(work)),
        epilogue_(binding, stage.epilogue, Order::row_major, work_.result_type) {
    int64_t longest = epilogue_.count();
    for (const auto& [values, type] : work_.operands) {
      longest = std::max(longest,
                         operands_.emplace_back(binding, values, Order::row_major, type).count());
    }
    rows_ = binding.team.split(work_.rows, kElements.per(longest / work_.rows));
  }

  void run(Team& team) override {
    team.parallel_for(rows_.count,
                      [this](int64_t task, Worker& worker) { run(rows_[task], worker); });
  }

  std::string name() const override { return work_.name; }

 private:
  static constexpr size_t kMostOperands = 3;

  void run(const Range& rows, Worker& worker) const {
    const auto elements = [&](const Evaluator& tensor) {
      const int64_t length = tensor.count() / work_.rows;
      return Range{rows.begin * length, rows.count * length};
    };
    const auto room = [&](const Evaluator& tensor, DataType type) {
      return worker.take(rows.count, tensor.count() / work_.rows, type);
    };
    std::array<Matrix, kMostOperands> in;
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Matrix spare = room(operands_[i], work_.operands[i].type);
      const void* values = operands_[i].read(worker, elements(operands_[i]), spare);
      in[i] = Matrix::dense(values, spare.rows, spare.columns, spare.type);
    }
    const Matrix out = room(epilogue_, work_.result_type);
    void* const scratch = worker.take(1, work_.scratch_bytes, DataType::uint8).data;
    std::array<const void*, kMostOperands> starts{};
    for (int64_t row = 0; row < rows.count; ++row) {
      for (size_t i = 0; i < operands_.size(); ++i) starts[i] = in[i].at(row, 0);
      work_.compute({starts, out.at(row, 0), scratch});
    }
    epilogue_.run(worker, elements(epilogue_), out.data);
  }

  RowWork work_;
  std::vector<Evaluator> operands_;
  Evaluator epilogue_;
  Split rows_;
};

}  // namespace

std::unique_ptr<Kernel> make_by_rows(const Binding& binding, const program::Stage& stage,
                                     RowWork work) {
  return std::make_unique<ByRows>(binding, stage, std::move(work));
}

bool has_row_type(DataType type) { return type != DataType::float64 && type != DataType::uint64; }

}  // namespace stoker::cpu
