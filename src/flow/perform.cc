#include "flow/perform.h"

#include <map>

#include "base/error.h"
#include "ir/bind.h"
#include "reference/evaluate.h"

namespace stoker::flow {
namespace {

/// One run of a script.
class Performance {
 public:
  Performance(const ir::Graph& graph, const Script& script, ir::Sizes sizes, Machine& machine)
      : graph_(graph), script_(script), sizes_(std::move(sizes)), machine_(machine) {}

  std::vector<Array> run(std::span<const Array> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) values_[graph_.inputs[i].node] = inputs[i];
    for (; place_ < std::ssize(script_.instructions); ++place_) step(script_.instructions[place_]);
    std::vector<Array> outputs;
    for (const ir::NodeId result : script_.results) {
      outputs.push_back(outline(graph_.outputs[outputs.size()].node));
      outputs.back().memory = values_.at(result).memory;
    }
    return outputs;
  }

 private:
  struct Slot {
    Array array;
    /// Of the memory, if appending has made it the slot's own.
    size_t capacity = 0;
  };

  void step(const Instruction& instruction) {
    if (instruction.kind == Instruction::Kind::run) return run_piece(instruction.index);
    if (instruction.kind == Instruction::Kind::work_out) {
      const ir::Graph& piece = script_.pieces[instruction.index].graph;
      worked_out_ = reference::evaluate(piece, {}, sizes_)[0].integers()[0];
      return;
    }
    const auto carry = [&]<class Op>(const Op& op) {
      if constexpr (ir::Control<Op>) carry_out(op, instruction);
    };
    std::visit(carry, graph_[instruction.index].op);
  }

  /// An array of a node's type that has no memory yet.
  Array outline(ir::NodeId id) const {
    const ir::Type& type = graph_[id].type;
    Array array{nullptr, ir::evaluate(type.shape, sizes_)};
    const auto width = static_cast<int64_t>(size_of(type.element));
    array.bytes = (ir::product(ir::to_shape(array.shape)) * width).value();
    return array;
  }

  void run_piece(int index) {
    const Piece& piece = script_.pieces[index];
    std::vector<Array> inputs, outputs;
    for (const ir::NodeId id : piece.inputs) inputs.push_back(values_.at(id));
    for (const ir::NodeId id : piece.outputs) {
      Array& output = values_[id] = outline(id);
      output.memory = machine_.allocate(output.bytes);
      outputs.push_back(output);
    }
    machine_.run(index, sizes_, inputs, outputs);
  }

  const Array& operand_of(const Instruction& at) const {
    return values_.at(graph_[at.index].inputs[0]);
  }

  [[noreturn]] void refuse(const Instruction& at, std::string_view problem) const {
    const ir::Origins& origins = graph_[at.index].origins;
    if (origins.empty()) fail("the model cannot run: {}", problem);
    const ir::Origin& origin = graph_.origins[origins[0]];
    fail("the model cannot run: {} at {} node '{}'", problem, origin.op_type, origin.name);
  }

  void carry_out(const ir::Measure& op, const Instruction& at) {
    const int64_t size = worked_out_ ? *worked_out_ : machine_.read(operand_of(at).memory.get());
    worked_out_.reset();
    if (size < 0) refuse(at, fmt::format("a size is {}", size));
    sizes_[op.symbol] = size;
  }

  void carry_out(const ir::Require& op, const Instruction& /*at*/) const {
    const ir::Condition condition = condition_of(op);
    if (ir::holds(condition, sizes_)) return;
    fail("the model cannot run: {}", ir::complaint(condition, sizes_, graph_.symbols));
  }

  void carry_out(const ir::Repeat& op, const Instruction& at) {
    const int64_t times = op.times.evaluate(sizes_);
    if (times > 0) return trips_left_.push_back(times);
    place_ = at.partner;
  }

  void carry_out(const ir::Break& op, const Instruction& at) {
    if (op.condition.evaluate(sizes_) == 0) return;
    trips_left_.pop_back();
    place_ = at.partner;
  }

  void carry_out(const ir::End& /*op*/, const Instruction& at) {
    if (--trips_left_.back() == 0) return trips_left_.pop_back();
    place_ = at.partner;
  }

  void carry_out(const ir::Assign& op, const Instruction& at) {
    const Array& part = operand_of(at);
    if (!op.appends || !slots_.contains(op.slot)) {
      slots_[op.slot] = {part};
      return;
    }
    auto& [all, capacity] = slots_[op.slot];
    if (all.shape.empty() || !std::equal(all.shape.begin() + 1, all.shape.end(),
                                         part.shape.begin() + 1, part.shape.end())) {
      refuse(at, "an output that is collected over trips changes its shape");
    }
    if (all.bytes + part.bytes > capacity) {
      capacity = 2 * (all.bytes + part.bytes);
      const std::shared_ptr<void> larger = machine_.allocate(capacity);
      machine_.copy(larger.get(), all.memory.get(), all.bytes);
      all.memory = larger;
    }
    machine_.copy(static_cast<std::byte*>(all.memory.get()) + all.bytes, part.memory.get(),
                  part.bytes);
    all.bytes += part.bytes;
    all.shape[0] += part.shape[0];
  }

  void carry_out(const ir::Recall& op, const Instruction& at) {
    const auto slot = slots_.extract(op.slot);
    const Array found = slot ? slot.mapped().array : Array();
    for (const int axis : op.open) {
      sizes_[*op.shape[axis].as_symbol()] = axis < std::ssize(found.shape) ? found.shape[axis] : 0;
    }
    Array& value = values_[at.index] = outline(at.index);
    if (value.bytes != found.bytes) refuse(at, "a block did not give what was expected of it");
    value.memory = found.memory;
  }

  const ir::Graph& graph_;
  const Script& script_;
  ir::Sizes sizes_;
  Machine& machine_;

  int place_ = 0;
  std::map<ir::NodeId, Array> values_;
  std::map<int, Slot> slots_;
  /// For each open block, counting the trip that is under way.
  std::vector<int64_t> trips_left_;
  /// For the Measure that comes next.
  std::optional<int64_t> worked_out_;
};

}  // namespace

std::vector<Array> perform(const ir::Graph& graph, const Script& script, ir::Sizes sizes,
                           std::span<const Array> inputs, Machine& machine) {
  return Performance(graph, script, std::move(sizes), machine).run(inputs);
}

}  // namespace stoker::flow
