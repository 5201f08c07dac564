#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/overloaded.h"
#include "program/program.h"

namespace stoker::program {
namespace {

class Printer {
 public:
  /// If `anonymous`, buffers are numbered in the order in which they appear.
  Printer(const Program& program, bool anonymous) : program_(program), anonymous_(anonymous) {}

  std::string step(const Step& step) {
    std::string out;
    for (const Stage& stage : step.stages) {
      if (stage.anchor) {
        out += fmt::format("  {}{}{}\n", ir::text(*stage.anchor), stage.is_causal ? ", causal" : "",
                           stage.has_wide_operands ? ", wide" : "");
      }
      for (const Expression& operand : stage.operands) out += "    operand " + expression(operand);
      out += "    result " + expression(stage.epilogue);
    }
    return out;
  }

 private:
  static std::string affine(const Affine& index) {
    return fmt::format("{} + {}", index.offset.text(), ir::text(index.strides));
  }

  std::string access(const Access& access) {
    static constexpr std::array kKinds = {"input", "output", "constant", "scratch", "internal"};
    auto number = std::ranges::find(seen_, access.buffer) - seen_.begin();
    if (anonymous_ && number == seen_.size()) seen_.push_back(access.buffer);
    const Buffer& buffer = program_.buffers[access.buffer];
    return fmt::format("{}{}:{}({})", kKinds[static_cast<int>(buffer.kind)],
                       anonymous_ ? number : access.buffer, name_of(buffer.type),
                       affine(access.index));
  }

  std::string term(const Term& term) {
    return std::visit(Overloaded{[&](const Load& load) {
                                   std::string out = access(load.access);
                                   for (const Load::Lookup& lookup : load.lookups) {
                                     out += fmt::format(" at t{} of {} by {}", lookup.index,
                                                        lookup.extent.text(), lookup.stride.text());
                                   }
                                   return out;
                                 },
                                 [](const Position& position) {
                                   return fmt::format("position({})", affine(position.index));
                                 },
                                 [](const Immediate& immediate) {
                                   return fmt::format("{}", immediate.value.floats()[0]);
                                 },
                                 [](const Apply& apply) {
                                   return fmt::format("{}(t{})", ir::info(apply.function).name,
                                                      fmt::join(apply.operands, ", t"));
                                 },
                                 [&](const Convert& convert) {
                                   return fmt::format("{}(t{})", name_of(term.type),
                                                      convert.operand);
                                 },
                                 [](const Anchored&) { return std::string("anchor"); }},
                      term.value);
  }

  std::string expression(const Expression& expression) {
    std::string out = ir::text(expression.shape) + "\n";
    for (size_t id = 0; id < expression.terms.size(); ++id) {
      out += fmt::format("      t{} = {}\n", id, term(expression.terms[id]));
    }
    for (const Store& store : expression.stores) {
      out += fmt::format("      {} = t{}\n", access(store.access), store.term);
    }
    return out;
  }

  const Program& program_;
  bool anonymous_;
  std::vector<BufferId> seen_;
};

std::string summary(const Stage& stage) {
  std::string head(stage.anchor ? ir::name_of(*stage.anchor) : "Pointwise");
  if (const auto* conv = stage.as<ir::Conv>())
    head += fmt::format(" {}", fmt::join(conv->window.size, "x"));
  if (const auto* pool = stage.as<ir::Pool>())
    head += fmt::format(" {}", fmt::join(pool->window.size, "x"));
  const bool is_product = stage.as<ir::Conv>() != nullptr || stage.as<ir::MatMul>() != nullptr;
  if (is_product && is_8_bit(stage.operands[0].terms.back().type)) head += " int8";
  if (stage.parts > 1) head += fmt::format(" in {} parts", stage.parts);
  std::vector<std::string_view> functions;
  for (const Term& term : stage.epilogue.terms) {
    const auto* apply = term.as<Apply>();
    if (apply != nullptr && std::ranges::count(functions, ir::info(apply->function).name) == 0) {
      functions.push_back(ir::info(apply->function).name);
    }
  }
  return functions.empty() ? head : fmt::format("{} + {}", head, fmt::join(functions, ", "));
}

}  // namespace

std::string summary(const Step& step) {
  std::vector<std::string> parts;
  for (const Stage& stage : step.stages) parts.push_back(summary(stage));
  return fmt::format("{}", fmt::join(parts, " > "));
}

std::string nodes_of(const Program& program, const Step& step) {
  std::vector<std::string> nodes;
  for (const int index : step.origins) {
    const ir::Origin& origin = program.origins[index];
    nodes.push_back(fmt::format("{} '{}'", origin.op_type, origin.name));
  }
  return nodes.empty() ? summary(step) : fmt::format("{}", fmt::join(nodes, " or "));
}

std::string text(const Program& program, const Step& step) {
  return Printer(program, true).step(step);
}

std::string text(const Program& program) {
  Printer printer(program, false);
  std::string out;
  for (size_t id = 0; id < program.steps.size(); ++id) {
    const Step& step = program.steps[id];
    out +=
        fmt::format("step {} after [{}]\n{}", id, fmt::join(step.after, ", "), printer.step(step));
  }
  return out;
}

}  // namespace stoker::program
