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

bool is_anchor(const program::Expression& epilogue, TermId id) {
  return epilogue.terms[id].as<program::Anchored>() != nullptr;
}

/// The term that makes the only use of the anchor's value, if it applies `function`.
program::Term* only_use(program::Expression& epilogue, ir::Function function) {
  std::vector<program::Term*> users;
  for (program::Term& term : epilogue.terms) {
    term.for_each_operand([&](TermId operand) {
      if (is_anchor(epilogue, operand)) users.push_back(&term);
    });
  }
  const auto stores_anchor = [&](const program::Store& store) {
    return is_anchor(epilogue, store.term);
  };
  if (users.size() != 1 || std::ranges::any_of(epilogue.stores, stores_anchor)) return nullptr;
  const auto* apply = users[0]->as<program::Apply>();
  return apply != nullptr && apply->function == function ? users[0] : nullptr;
}

}  // namespace

Biased take_bias(const Sized& sized, program::Expression epilogue) {
  const float* bias = nullptr;
  if (program::Term* const sum = only_use(epilogue, ir::Function::add)) {
    const std::vector<TermId>& operands = sum->as<program::Apply>()->operands;
    bias = as_bias(sized, epilogue, operands[is_anchor(epilogue, operands[0]) ? 1 : 0]);
    if (bias != nullptr) sum->value = program::Anchored{};
  }
  return {bias, std::move(epilogue)};
}

Biased take_bias_and_relu(const Sized& sized, program::Expression epilogue) {
  Biased result = take_bias(sized, std::move(epilogue));
  if (program::Term* const relu = only_use(result.rest, ir::Function::relu)) {
    relu->value = program::Anchored{};
    result.floor = 0;
  }
  return result;
}

}  // namespace stoker::cpu
