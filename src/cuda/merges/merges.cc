#include "cuda/merges/merges.h"

#include "base/switches.h"

namespace stoker::cuda {

void merge_steps(const Settings& settings, program::Program& program) {
  const std::pair<std::string_view, void (*)(Editor&, int)> merges[] = {
      {"pool", merge_pool},
      {"expansion", merge_expansion},
      {"sums", merge_partial_sums},
      {"gate", merge_gate},
      {"products", merge_added_products},
      {"norm", fold_norm},
      {"gated", merge_gated_products},
      {"causal", drop_causal_mask},
      {"sequel", merge_sequel},
      {"split", split_sum},
  };
  const std::string left_out = debug_switch("no-merge").value_or("");
  Editor editor(settings, program);
  for (const auto& [name, merge] : merges) {
    if (left_out.find(name) != std::string::npos) continue;
    for (int index = 0; index < editor.size(); ++index) {
      const size_t stages = editor.step(index).stages.size();
      if (stages == 1 || (stages == 2 && merge == merge_gated_products)) merge(editor, index);
    }
  }
  editor.finish();
}

}  // namespace stoker::cuda
