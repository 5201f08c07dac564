#include <algorithm>

#include "cuda/merges/merges.h"

namespace stoker::cuda {
namespace {

using program::Expression;
using program::Term;
using program::TermId;

bool is_product(const program::Stage& stage) {
  return stage.as<ir::MatMul>() != nullptr || stage.as<ir::Conv>() != nullptr;
}

/// The largest sum in which `term` is counted once and through which alone it has any effect.
TermId enclosing_sum(const Expression& code, TermId term) {
  while (std::ranges::count(code.stores, term, &program::Store::term) == 0) {
    std::vector<TermId> users;
    for (TermId id = term + 1; id < code.terms.size(); ++id) {
      Term(code.terms[id]).for_each_operand([&](TermId& operand) {
        if (operand == term) users.push_back(id);
      });
    }
    const auto* apply = users.size() == 1 ? code.terms[users[0]].as<program::Apply>() : nullptr;
    if (apply == nullptr || apply->function != ir::Function::add) break;
    term = users[0];
  }
  return term;
}

}  // namespace

void merge_added_products(Editor& editor, int index) {
  const program::Stage stage = editor.step(index).stages[0];
  if (!is_product(stage)) return;
  for (TermId id = 0; id < stage.epilogue.terms.size(); ++id) {
    const Expression load{stage.epilogue.shape, {stage.epilogue.terms[id]}};
    const auto* loaded = load.terms[0].as<program::Load>();
    if (loaded == nullptr || !loaded->lookups.empty()) continue;
    const std::optional<int> producer = editor.private_producer(load, index);
    if (!producer || enclosing_sum(stage.epilogue, id) != enclosing_sum(stage.epilogue, 0))
      continue;
    const program::Step original = editor.step(*producer);
    const Expression& added = original.stages[0].epilogue;
    if (!is_product(original.stages[0]) || added.shape != load.shape ||
        enclosing_sum(added, 0) != added.terms.size() - 1)
      continue;

    // The first product's bias moves to the epilogue that they will share.
    program::Step last = editor.step(index);
    last.stages[0].epilogue = substituted(stage.epilogue, id, substituted(added, 0, load));
    program::Step bare = original;
    bare.stages[0].epilogue.terms.resize(1, added.terms[0]);
    bare.stages[0].epilogue.stores[0].term = 0;
    editor.replace(*producer, std::move(bare));
    if (editor.try_merge({*producer}, index, std::move(last))) return;
    editor.replace(*producer, original);
  }
}

}  // namespace stoker::cuda
