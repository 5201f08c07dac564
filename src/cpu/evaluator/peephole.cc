#include "cpu/evaluator/peephole.h"

#include <cmath>
#include <utility>

namespace stoker::cpu {
namespace {

using Code = Instruction::Code;
using Home = Instruction::Home;
using ir::Function;

class Peephole {
 public:
  explicit Peephole(std::vector<Instruction>& list) : list_(list), uses_(list.size()) {
    for (const Instruction& instruction : list) {
      for (const int operand : instruction.operands) ++uses_[operand];
    }
  }

  /// Goes backwards, so that the last function of a chain takes in as much as it can.
  void run() {
    for (int id = static_cast<int>(list_.size()) - 1; id >= 0; --id) {
      if (list_[id].code != Code::vector || list_[id].type != DataType::float32) continue;
      if (!fold_ramp(id)) fold_sum(id);
    }
  }

 private:
  /// Whether `id` applies `function` for the sake of `user` alone.
  bool serves(int id, Function function, int user) const {
    const Instruction& instruction = list_[id];
    return instruction.code == Code::vector && instruction.function == function &&
           (id == user || (uses_[id] == 1 && instruction.home == Home::scratch));
  }

  std::optional<float> immediate(int id) const {
    const Instruction& instruction = list_[id];
    if (instruction.home != Home::constant || !instruction.index.strides.empty()) return {};
    const float value = *reinterpret_cast<const float*>(instruction.address);
    return std::isnan(value) ? std::nullopt : std::optional(value);
  }

  /// Follows a chain back from `top` for as long as it has the form of a ramp, adding to `links`.
  /// Returns the value that it starts from.
  int match_ramp(int top, int user, simd::Ramp& ramp, std::vector<int>& links) const {
    const auto follow = [&](Function function, float& constant) {
      if (!serves(top, function, user)) return false;
      const std::vector<int>& operands = list_[top].operands;
      for (const int side : {0, 1}) {
        const std::optional<float> value =
            function == Function::relu ? 0 : immediate(operands[1 - side]);
        if (!value) continue;
        constant = *value;
        links.push_back(std::exchange(top, operands[side]));
        return true;
      }
      return false;
    };
    follow(Function::min, ramp.high);
    if (!follow(Function::relu, ramp.low)) follow(Function::max, ramp.low);
    follow(Function::add, ramp.shift);
    follow(Function::mul, ramp.scale);
    return top;
  }

  bool fold_ramp(int id) {
    const auto fold = [&](int top, std::optional<int> gate) {
      simd::Ramp ramp{.gated = gate.has_value()};
      std::vector<int> links;
      if (gate) links.push_back(id);
      const int start = match_ramp(top, id, ramp, links);
      if (links.size() < 2 || start != gate.value_or(start)) return false;
      for (const int link : links) list_[link].code = Code::none;
      list_[id].code = Code::ramp;
      list_[id].ramp = ramp;
      list_[id].operands = {start};
      return true;
    };
    const int a = list_[id].operands.front();
    const int b = list_[id].operands.back();
    return (list_[id].function == Function::mul && (fold(a, b) || fold(b, a))) || fold(id, {});
  }

  void fold_sum(int id) {
    Instruction& user = list_[id];
    Instruction& sum = list_[user.operands.front()];
    if (simd::takes_sum(user.function) && serves(user.operands.front(), Function::add, id) &&
        sum.by_row == user.by_row && sum.by_column == user.by_column) {
      user.operands.erase(user.operands.begin());
      user.operands.insert(user.operands.begin(), sum.operands.begin(), sum.operands.end());
      sum.code = Code::none;
    }
  }

  std::vector<Instruction>& list_;
  std::vector<int> uses_;
};

std::vector<Instruction> without_unused(std::vector<Instruction> list) {
  std::vector<bool> needed(list.size());
  for (size_t id = list.size(); id-- > 0;) {
    if (list[id].code != Code::none && list[id].home != Home::scratch) needed[id] = true;
    if (!needed[id]) continue;
    for (const int operand : list[id].operands) needed[operand] = true;
  }
  std::vector<Instruction> kept;
  std::vector<int> ids(list.size());
  for (size_t id = 0; id < list.size(); ++id) {
    if (!needed[id]) continue;
    for (int& operand : list[id].operands) operand = ids[operand];
    ids[id] = static_cast<int>(kept.size());
    kept.push_back(std::move(list[id]));
  }
  return kept;
}

}  // namespace

std::vector<Instruction> simplified(std::vector<Instruction> list) {
  Peephole(list).run();
  return without_unused(std::move(list));
}

}  // namespace stoker::cpu
