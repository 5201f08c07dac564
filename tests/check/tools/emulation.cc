#include "check/tools/emulation.h"

#include <array>

#include "backend/interpreter.h"
#include "engine/check/runs.h"
#include "program/lower.h"
#include "program/rounding.h"

namespace stoker::testing {
namespace {

using program::Expression;
using program::TermId;

TermId last_term(const Expression& code) { return static_cast<TermId>(code.terms.size() - 1); }

void round_to_fp16(Expression& code) {
  code.terms.push_back({DataType::float16, program::Convert{last_term(code)}});
  code.terms.push_back({DataType::float32, program::Convert{last_term(code)}});
}

/// By Veltkamp's splitting, which here drops 13 of the 24 bits.
void round_to_tf32(Expression& code) {
  const auto apply = [&](ir::Function function, TermId a, TermId b) {
    return code.add({DataType::float32, program::Apply{function, {a, b}}});
  };
  const TermId x = last_term(code);
  const auto splitter = ir::Literal::from_floats(DataType::float32, {}, std::array{0x1p13 + 1});
  const TermId scaled =
      apply(ir::Function::mul, x, code.add({DataType::float32, program::Immediate{splitter}}));
  apply(ir::Function::sub, scaled, apply(ir::Function::sub, scaled, x));
}

}  // namespace

engine::Literals emulate_fp16(const ir::Graph& graph, const engine::Literals& inputs) {
  const program::FusionRules rules{.accepts = [](auto&&...) { return true; },
                                   .computes_operand =
                                       [](const ir::Graph& whole, ir::NodeId anchor, int operand) {
                                         return !program::multiplies(whole[anchor].op, operand);
                                       },
                                   .row_alignment = 16,
                                   .activation_type = DataType::float16};
  const ir::Sizes sizes = engine::sizes_of(graph, inputs);
  program::Program program = program::lower(passes::optimize(graph), rules, sizes);
  for (program::Step& step : program.steps) {
    program::Stage& stage = step.stages.front();
    for (int i = 0; i < stage.operands.size(); ++i) {
      if (!program::multiplies(*stage.anchor, i)) continue;
      (stage.has_wide_operands ? round_to_tf32 : round_to_fp16)(stage.operands[i]);
    }
  }
  return interpret(program, graph, sizes, inputs, 0);
}

}  // namespace stoker::testing
