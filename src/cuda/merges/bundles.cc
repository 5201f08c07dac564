#include <algorithm>

#include "cuda/merges/merges.h"

namespace stoker::cuda {
namespace {

/// Whoever needs one stage waits for all, which past this size costs more than a launch.
constexpr double kMostBytes = 8e6;
/// These keep a kernel's source, and the search for its stages, short.
constexpr size_t kMostStages = 16;
constexpr int kFarthest = 64;

std::vector<int> prerequisites(const Editor& editor, const program::Step& step) {
  std::vector<int> steps = editor.waits_for(step);
  std::ranges::sort(steps);
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  return steps;
}

}  // namespace

void bundle_pointwise(Editor& editor, int index) {
  if (editor.step(index).stages[0].anchor) return;
  const program::Program& program = editor.program();
  const std::vector<int> after = prerequisites(editor, editor.step(index));
  for (int other = index + 1; other < std::min(index + kFarthest, editor.size()); ++other) {
    const program::Step& step = editor.step(other);
    if (step.stages.size() != 1 || step.stages[0].anchor || prerequisites(editor, step) != after)
      continue;
    program::Step bundle = joined(editor.step(index), step);
    if (bundle.stages.size() > kMostStages ||
        work_of(program, bundle, program.typical).bytes > kMostBytes)
      continue;
    editor.replace(other, {.after = {index}});
    editor.replace(index, std::move(bundle));
  }
}

}  // namespace stoker::cuda
