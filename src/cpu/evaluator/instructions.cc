#include "cpu/evaluator/instructions.h"

#include <algorithm>
#include <map>

#include "base/overloaded.h"
#include "cpu/evaluator/peephole.h"

namespace stoker::cpu {
namespace {

using Code = Instruction::Code;
using Home = Instruction::Home;
using Instructions = std::vector<Instruction>;

class Translator {
 public:
  Translator(const Sized& sized, const program::Expression& expression, const Loops& loops,
             DataType exchanged)
      : sized_(sized), expression_(expression), loops_(loops), exchanged_(exchanged) {}

  Instructions run() && {
    for (const program::Term& term : expression_.terms) values_.push_back(translate(term));
    for (const program::Store& store : expression_.stores) {
      write(values_[store.term], memory(store.access));
    }
    if (expression_.stores.empty()) write(values_.back(), exchange());
    return std::move(list_);
  }

 private:
  int translate(const program::Term& term) {
    return std::visit(
        Overloaded{
            [&](const program::Load& load) { return as(read(load), term.type); },
            [&](const program::Position& position) {
              return emit(along(position.index, {.code = Code::position, .type = DataType::int64}));
            },
            [&](const program::Immediate& immediate) {
              return emit({.home = Home::constant,
                           .type = immediate.value.type,
                           .address = immediate.value.bytes.data.get()});
            },
            [&](const program::Apply& apply) { return call(apply, term.type); },
            [&](const program::Convert& convert) {
              return as(values_[convert.operand], term.type);
            },
            [&](const program::Anchored&) {
              const int result = emit(exchange());
              return is_8_bit(term.type) ? as(result, term.type) : result;
            },
        },
        term.value);
  }

  /// An instruction varies wherever one of its operands does.
  int emit(Instruction instruction) {
    for (const int operand : instruction.operands) {
      instruction.by_row |= list_[operand].by_row;
      instruction.by_column |= list_[operand].by_column;
    }
    list_.push_back(std::move(instruction));
    return static_cast<int>(list_.size()) - 1;
  }

  Instruction along(const program::Affine& index, Instruction instruction) const {
    instruction.index = loops_[index];
    instruction.by_row = instruction.index.row_stride() != 0;
    instruction.by_column = instruction.index.column_stride() != 0;
    return instruction;
  }

  Instruction memory(const program::Access& access) const {
    const program::Buffer& buffer = sized_.program.buffers[access.buffer];
    const bool constant = buffer.kind == program::Buffer::Kind::constant;
    return along(access.index, {.home = constant ? Home::constant : Home::buffer,
                                .type = buffer.type,
                                .place = access.buffer,
                                .address = buffer.value.bytes.data.get()});
  }

  Instruction exchange() const {
    return {.home = Home::exchange, .type = exchanged_, .by_row = true, .by_column = true};
  }

  static bool has_dense_rows(const Instruction& instruction) {
    return instruction.index.strides.empty() || instruction.index.column_stride() == 1;
  }

  int read(const program::Load& load) {
    const int base = emit(memory(load.access));
    Instruction fetch{.code = Code::copy, .type = list_[base].type, .operands = {base}};
    if (!list_[base].index.column_offsets.empty()) {
      fetch.code = Code::pick;
      fetch.by_column = true;
      return emit(std::move(fetch));
    }
    if (load.lookups.empty()) {
      return has_dense_rows(list_[base]) || !list_[base].by_column ? base : emit(std::move(fetch));
    }
    fetch.code = Code::gather;
    for (const auto& [index, stride, extent] : load.lookups) {
      fetch.operands.push_back(as(values_[index], DataType::int64));
      fetch.lookups.push_back({stride.evaluate(sized_.sizes), extent.evaluate(sized_.sizes)});
    }
    return emit(std::move(fetch));
  }

  int as(int value, DataType type) {
    if (list_[value].type == type) return value;
    const auto [known, fresh] = conversions_.try_emplace({value, type});
    if (fresh) known->second = emit({.code = Code::copy, .type = type, .operands = {value}});
    return known->second;
  }

  int call(const program::Apply& apply, DataType result) {
    const DataType type = expression_.terms[apply.operands.front()].type;
    if (simd::has_function(apply.function, type))
      return vector_call(apply, type == DataType::int32 ? type : DataType::float32);

    // The reference takes dense arrays, so each operand is copied to one of the result's shape.
    Instruction scalar{.code = Code::scalar, .type = result, .function = apply.function};
    for (const program::TermId operand : apply.operands) {
      scalar.by_row |= list_[values_[operand]].by_row;
      scalar.by_column |= list_[values_[operand]].by_column;
    }
    for (const program::TermId operand : apply.operands) {
      const DataType wanted = expression_.terms[operand].type;
      scalar.operands.push_back(emit({.code = Code::copy,
                                      .type = wanted,
                                      .by_row = scalar.by_row,
                                      .by_column = scalar.by_column,
                                      .operands = {as(values_[operand], wanted)}}));
    }
    return emit(std::move(scalar));
  }

  int vector_call(const program::Apply& apply, DataType type) {
    Instruction vector{.code = Code::vector, .type = type, .function = apply.function};
    for (const program::TermId operand : apply.operands) {
      vector.operands.push_back(as(values_[operand], type));
    }
    return emit(std::move(vector));
  }

  /// Has the instruction that makes a value put it straight in `target`, if it can.
  void write(int value, Instruction target) {
    value = as(value, target.type);
    Instruction& maker = list_[value];
    const bool fills = maker.by_row >= target.by_row && maker.by_column;
    if (maker.home == Home::scratch && (maker.code == Code::vector || maker.code == Code::copy) &&
        fills && has_dense_rows(target) && !is_read_densely(value)) {
      maker.home = target.home;
      maker.place = target.place;
      maker.index = std::move(target.index);
      return;
    }
    target.code = Code::copy;
    target.operands = {value};
    emit(std::move(target));
  }

  bool is_read_densely(int value) const {
    return std::ranges::any_of(list_, [&](const Instruction& user) {
      return user.code == Code::scalar && std::ranges::count(user.operands, value) > 0;
    });
  }

  const Sized& sized_;
  const program::Expression& expression_;
  const Loops& loops_;
  DataType exchanged_;
  Instructions list_;
  /// The instruction that gives each term.
  std::vector<int> values_;
  std::map<std::pair<int, DataType>, int> conversions_;
};

/// Reuses registers as soon as it can, so that they stay in the first-level cache.
void assign_registers(Instructions& list) {
  std::vector<size_t> last_use(list.size());
  for (size_t i = 0; i < list.size(); ++i) {
    for (const int operand : list[i].operands) last_use[operand] = i;
  }
  std::vector<size_t> busy_until;
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i].home != Home::scratch) continue;
    const auto free = std::ranges::find_if(busy_until, [&](size_t until) { return until < i; });
    list[i].place = static_cast<int>(free - busy_until.begin());
    if (free == busy_until.end()) busy_until.emplace_back();
    busy_until[list[i].place] = last_use[i];
  }
}

}  // namespace

std::vector<Instruction> translate(const Sized& sized, const program::Expression& expression,
                                   const Loops& loops, DataType exchanged) {
  Instructions list = simplified(Translator(sized, expression, loops, exchanged).run());
  assign_registers(list);
  return list;
}

}  // namespace stoker::cpu
