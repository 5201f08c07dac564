#include "cuda/runtime/faults.h"

#include <fmt/format.h>

#include <set>

namespace stoker::cuda {
namespace {

/// As in kernels/scalar.cuh.
enum Fault : uint8_t { bad_index, large_result, large_operand, kinds };

std::string describe(Fault fault, const Culprit& culprit) {
  if (fault == bad_index) {
    return fmt::format("An index is out of range in {}. Check the inputs that hold indices.",
                       culprit.nodes);
  }
  return fmt::format(
      "{} overflowed FP16, whose limit is 65504, so the outputs are wrong. Build with such inputs "
      "as samples, which keeps it in 32 bits, or build in BF16.",
      fault == large_result ? "The tensor " + culprit.tensors : "An input of " + culprit.nodes);
}

}  // namespace

Culprits culprits_of(const program::Program& program) {
  std::vector<Culprit> culprits;
  for (const program::Step& step : program.steps) {
    std::set<std::string_view> names;
    for (const program::Stage& stage : step.stages) {
      for (const program::Store& store : stage.epilogue.stores) {
        const program::Buffer& buffer = program.buffers[store.access.buffer];
        if (buffer.type == DataType::float16) names.insert(buffer.name);
      }
    }
    culprits.push_back({nodes_of(program, step), fmt::format("'{}'", fmt::join(names, "' or '"))});
  }
  return std::make_shared<const std::vector<Culprit>>(std::move(culprits));
}

int Faults::enlist(const Culprits& culprits) {
  int first = 0;
  for (const Culprits& known : programs_) {
    if (known == culprits) return first;
    first += static_cast<int>(known->size());
  }
  programs_.push_back(culprits);
  return first;
}

std::string Faults::explain(int status) const {
  size_t step = (status - 1) / kinds;
  auto program = programs_.begin();
  while (step >= (*program)->size()) step -= (*program++)->size();
  return describe(static_cast<Fault>((status - 1) % kinds), (**program)[step]);
}

}  // namespace stoker::cuda
