#include "cuda/merges/merges.h"

#include "base/switches.h"

namespace stoker::cuda {

void merge_steps(const Settings& settings, program::Program& program) {
  struct Merge {
    std::string_view name;
    void (*run)(Editor&, int);
    /// A product that reads or writes a norm's moments has two stages.
    size_t most_stages = 1;
  };
  const Merge merges[] = {
      {"pool", merge_pool},
      {"expansion", merge_expansion},
      {"sums", merge_partial_sums},
      {"gate", merge_gate},
      {"products", merge_added_products},
      {"norm", fold_norm},
      {"gated", merge_gated_products, 2},
      {"causal", drop_causal_mask},
      {"bias", align_bias},
      {"sequel", merge_sequel, 2},
      {"bundle", bundle_pointwise},
      {"split", split_sum},
  };
  const std::string left_out = debug_switch("no-merge").value_or("");
  Editor editor(settings, program);
  for (const auto& [name, merge, most_stages] : merges) {
    if (left_out.find(name) != std::string::npos) continue;
    for (int index = 0; index < editor.size(); ++index) {
      const size_t stages = editor.step(index).stages.size();
      if (stages > 0 && stages <= most_stages) merge(editor, index);
    }
  }
  editor.finish();
}

}  // namespace stoker::cuda
