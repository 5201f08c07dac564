#include "cpu/kernels/bias.h"

#include <algorithm>

namespace stoker::cpu {
namespace {

using program::TermId;

const float* as_bias(const Sized& sized, const program::Expression& epilogue, TermId id) {
  const program::Term& term = epilogue.terms[id];
  if (term.type != DataType::float32) return nullptr;
  const auto* load = term.as<program::Load>();
  if (load == nullptr || !load->lookups.empty()) return nullptr;
  const program::Buffer& buffer = sized.program.buffers[load->access.buffer];
  const auto& [offset, strides] = load->access.index;
  const bool by_feature = strides.back() == 1 && std::count(strides.begin(), strides.end() - 1,
                                                            0) == std::ssize(strides) - 1;
  if (!by_feature || buffer.kind != program::Buffer::Kind::constant || buffer.type != term.type) {
    return nullptr;
  }
  return buffer.value.as<float>().data() + offset.evaluate(sized.sizes);
}

}  // namespace

Biased take_bias(const Sized& sized, program::Expression epilogue) {
  const auto is_anchor = [&](TermId id) { return epilogue.terms[id].as<program::Anchored>(); };
  std::vector<program::Term*> users;
  for (program::Term& term : epilogue.terms) {
    term.for_each_operand([&](TermId operand) {
      if (is_anchor(operand)) users.push_back(&term);
    });
  }
  const float* bias = nullptr;
  if (users.size() == 1 &&
      std::ranges::none_of(epilogue.stores, is_anchor, &program::Store::term)) {
    const auto* sum = users.front()->as<program::Apply>();
    if (sum != nullptr && sum->function == ir::Function::add) {
      bias = as_bias(sized, epilogue, sum->operands[is_anchor(sum->operands[0]) ? 1 : 0]);
    }
  }
  if (bias != nullptr) users.front()->value = program::Anchored{};
  return {bias, std::move(epilogue)};
}

}  // namespace stoker::cpu
