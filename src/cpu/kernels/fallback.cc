#include "cpu/kernels/kernel.h"
#include "reference/evaluate.h"

namespace stoker::cpu {
namespace {

ir::Type type_of(const program::Stage& stage) {
  return {stage.epilogue.terms.front().type, stage.epilogue.shape};
}

class Fallback final : public Kernel {
 public:
  Fallback(const Binding& binding, const program::Stage& stage)
      : op_(*stage.anchor),
        type_(type_of(stage)),
        sizes_(binding.sizes),
        epilogue_(binding, stage.epilogue, Order::row_major, type_.element) {
    for (const program::Expression& operand : stage.operands) {
      types_.push_back(operand.terms.back().type);
      operands_.emplace_back(binding, operand, Order::row_major, types_.back());
      shapes_.push_back(binding.extents(operand));
    }
  }

  void run(Team& team) override {
    team.parallel_for(1, [this](int64_t, Worker& worker) {
      std::vector<ir::Literal> values;
      for (size_t i = 0; i < operands_.size(); ++i) {
        const size_t bytes = operands_[i].count() * size_of(types_[i]);
        const std::shared_ptr<std::byte> data = allocate_bytes(bytes);
        operands_[i].run(worker, Range{0, operands_[i].count()}, data.get());
        values.push_back({types_[i], shapes_[i], {data, bytes}});
      }
      const ir::Literal result = reference::evaluate(op_, values, type_, sizes_);
      epilogue_.run(worker, Range{0, epilogue_.count()}, result.bytes.data.get());
    });
  }

  std::string name() const override { return "reference"; }

 private:
  ir::Op op_;
  ir::Type type_;
  ir::Sizes sizes_;
  std::vector<Evaluator> operands_;
  std::vector<DataType> types_;
  std::vector<std::vector<int64_t>> shapes_;
  Evaluator epilogue_;
};

}  // namespace

std::unique_ptr<Kernel> make_fallback(const Binding& binding, const program::Stage& stage) {
  return std::make_unique<Fallback>(binding, stage);
}

}  // namespace stoker::cpu
