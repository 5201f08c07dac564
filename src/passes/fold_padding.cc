#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

Value fold(const Site& site) {
  const auto* conv = site.value.as<Conv>();
  if (conv == nullptr) return {};
  const Value padded = site.value.operand(0);
  const auto* pad = padded.as<Pad>();
  if (pad == nullptr || uniform(padded.operand(1)) != 0) return {};
  const Value x = padded.operand(0);
  if (x.dim(0) != padded.dim(0) || x.dim(-1) != padded.dim(-1)) return {};

  Conv wider = *conv;
  for (size_t i = 0; i < wider.spread.size(); ++i) {
    wider.window.before[i] = wider.window.before[i] + pad->before[i + 1] * wider.spread[i];
    wider.window.after[i] = wider.window.after[i] + pad->after[i + 1] * wider.spread[i];
  }
  site.absorb({x, site.value.operand(1)});
  return x.builder().add(std::move(wider), {x, site.value.operand(1)});
}

}  // namespace

Graph fold_padding(const Graph& graph) { return rewrite(graph, fold); }

}  // namespace stoker::passes
