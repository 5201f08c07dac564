#include <fmt/core.h>

#include <array>
#include <charconv>

#include "base/error.h"
#include "base/switches.h"
#include "passes/passes.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

std::span<const Rewrite> enabled_rewrites() {
  const std::optional<std::string> limit = debug_switch("passes");
  if (!limit) return pipeline();
  size_t count = 0;
  const char* end = limit->data() + limit->size();
  const auto parsed = std::from_chars(limit->data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    fail("STOKER_DEBUG has passes={}, but it takes a count, such as passes=3", *limit);
  }
  return pipeline().first(std::min(count, pipeline().size()));
}

void dump(std::string_view title, const ir::Graph& graph) {
  fmt::print(stderr, "# {}\n{}", title, text(graph));
}

}  // namespace

std::span<const Rewrite> pipeline() {
#define STOKER_REWRITE(name) \
  Rewrite { #name, name }
  static constexpr std::array kPipeline = {
      // Patterns are plainest as the exporter wrote them, before anything has moved.
      STOKER_REWRITE(recognize_activations),
      STOKER_REWRITE(recognize_norms),
      STOKER_REWRITE(recognize_attention),
      STOKER_REWRITE(recognize_lookups),
      // Then the views get out from between the anchors and their elementwise work.
      STOKER_REWRITE(sink_transposes),
      STOKER_REWRITE(stack_planes),
      STOKER_REWRITE(permute_weights),
      STOKER_REWRITE(regroup_concats),
      STOKER_REWRITE(rejoin_slices),
      STOKER_REWRITE(distribute_over_concat),
      STOKER_REWRITE(gather_rows),
      STOKER_REWRITE(sink_reshapes),
      STOKER_REWRITE(sink_gathers),
      // What is now adjacent folds, and weights are merged once they are final.
      STOKER_REWRITE(fold_padding),
      STOKER_REWRITE(fold_norm_scales),
      STOKER_REWRITE(fold_scales),
      STOKER_REWRITE(merge_siblings),
      // Last come the choices of how to compute what is left.
      STOKER_REWRITE(share_repeats),
      STOKER_REWRITE(multiply_patches),
      STOKER_REWRITE(fold_spreads),
      STOKER_REWRITE(broadcast_repeats),
      STOKER_REWRITE(hoist_slices),
      // Quantised products were floats to all of the above.
      STOKER_REWRITE(simplify_quantization),
      STOKER_REWRITE(multiply_integers),
      STOKER_REWRITE(fold_dequantization),
  };
#undef STOKER_REWRITE
  return kPipeline;
}

ir::Graph optimize(const ir::Graph& graph) {
  const std::optional<std::string> dumps = debug_switch("ir");
  ir::Graph result = graph;
  for (const Rewrite& rewrite : enabled_rewrites()) {
    if (dumps == "all") dump(fmt::format("before {}", rewrite.name), result);
    result = rewrite.run(result);
  }
  if (dumps) dump("optimised", result);
  return result;
}

}  // namespace stoker::passes
