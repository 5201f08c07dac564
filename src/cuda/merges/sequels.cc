#include <algorithm>

#include "base/switches.h"
#include "cuda/families/families.h"
#include "cuda/merges/merges.h"

namespace stoker::cuda {
namespace {

using program::Buffer;
using program::Step;

/// Roughly, the cycles that a step takes in a program.
double cycles_of(const Site& site) {
  constexpr double kHandOver = 2500;
  constexpr double kBytesPerMultiprocessor = 13;
  const double computing = choices_for(site)[0].cost;
  const double moving = work_of(site.program, site.step, site.program.typical).bytes /
                        kBytesPerMultiprocessor / site.target().multiprocessors;
  return kHandOver + std::max(computing, moving) + std::min(computing, moving) / 4;
}

}  // namespace

void merge_sequel(Editor& editor, int index) {
  const Step last = editor.step(index);
  const program::Stage& stage = last.stages[0];
  const bool attends = stage.as<ir::Attention>() != nullptr;
  if (!attends && stage.as<ir::MatMul>() == nullptr && stage.as<ir::Conv>() == nullptr) return;
  const program::Access* input = stage.operands[0].plain();
  const std::optional<int> producer =
      input != nullptr ? editor.writer(input->buffer) : std::nullopt;
  if (!producer) return;
  const Step first = editor.step(*producer);
  std::vector<Buffer>& buffers = editor.program().buffers;
  const auto is_private = [&](program::BufferId buffer) {
    return buffers[buffer].kind == Buffer::Kind::internal ||
           (buffers[buffer].kind == Buffer::Kind::scratch &&
            editor.readers(buffer) == std::vector{index});
  };
  // If others wait for the producer, it must not come to wait for them.
  std::vector<int> others = editor.waits_for(last);
  std::erase(others, *producer);
  if (!std::ranges::all_of(writes(first), is_private) && (attends || !others.empty())) return;

  Step merged = joined(first, last);
  merged.after = first.after;
  merged.after.insert(merged.after.end(), others.begin(), others.end());
  Choices choices;
  (attends ? offer_projected_attention : offer_product_chain)(editor.site(merged), choices);
  if (choices.empty()) return;
  const double apart = cycles_of(editor.site(first)) + cycles_of(editor.site(last));
  if (is_private(input->buffer)) buffers[input->buffer].kind = Buffer::Kind::internal;
  if (cycles_of(editor.site(merged)) > apart && !debug_switch("all-sequels")) {
    buffers[input->buffer].kind = Buffer::Kind::scratch;
    return;
  }
  editor.replace(index, {.after = {*producer}});
  editor.replace(*producer, std::move(merged));
}

}  // namespace stoker::cuda
