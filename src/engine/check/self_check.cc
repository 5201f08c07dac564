#include "engine/check/self_check.h"

#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "engine/profiles.h"

namespace stoker::engine {
namespace {

/// The oracle runs on the CPU, in memory of its own. Past these it would dominate the build.
constexpr double kMostOperations = 2e11;
constexpr size_t kMostWeightBytes = size_t{1} << 30;

/// An odd number, so that a row taken from a power of two away is noticed.
constexpr int64_t kDistinctRows = 3;

class Check {
 public:
  Check(const Comparison& comparison, const program::Backend& backend, const ir::Sizes& sizes)
      : comparison_(comparison),
        graph_(comparison.graph),
        backend_(backend),
        sizes_(sizes),
        tolerance_(likely_error(graph_, comparison.precision)) {}

  bool run() const {
    const std::optional<int> batch = batch_symbol(graph_);
    ir::Sizes few = sizes_;
    if (batch) few[*batch] = std::min(few[*batch], kDistinctRows);
    if (!is_valid(graph_, few)) few = sizes_;
    const double share =
        few == sizes_ ? 1 : double{kDistinctRows} / static_cast<double>(sizes_[*batch]);
    if (is_too_large(share)) return false;

    // For a large batch the engine runs on a few rows repeated, and the oracle on those few. If
    // they disagree, the model may only be mixing its rows, so the oracle runs on all.
    const Literals distinct = plausible_inputs(graph_, few);
    const auto repeated = [&](Literals tensors) {
      if (few == sizes_) return tensors;
      for (ir::Literal& tensor : tensors) tensor = with_rows(tensor, sizes_[*batch]);
      return tensors;
    };
    const Literals inputs = repeated(distinct);
    const Literals outputs = run_once(backend_, comparison_.executable, graph_, sizes_, inputs);
    if (few != sizes_ && agree(outputs, repeated(comparison_.oracle(graph_, distinct))))
      return true;
    return compare(inputs, outputs);
  }

  bool run(const Literals& sample) const {
    return !is_too_large(1) &&
           compare(sample, run_once(backend_, comparison_.executable, graph_, sizes_, sample));
  }

 private:
  bool compare(const Literals& inputs, const Literals& outputs) const {
    const auto found = find_divergence(comparison_, inputs, outputs, tolerance_);
    return !found || judge(*found);
  }

  bool is_too_large(double share) const {
    const program::Program& program = comparison_.executable.program();
    double operations = 0;
    for (const program::Step& step : program.steps)
      operations += work_of(program, step, sizes_).operations;
    size_t bytes = 0;
    for (const program::Buffer& buffer : program.buffers) bytes += buffer.value.bytes.size;
    const bool is_large = operations * share > kMostOperations || bytes > kMostWeightBytes ||
                          has_large_port(graph_, graph_.inputs, sizes_) ||
                          has_large_port(graph_, graph_.outputs, sizes_);
    if (is_large)
      log(Severity::info, "The model is too large for the build to check. Use stoker check.");
    return is_large;
  }

  bool agree(const Literals& actual, const Literals& expected) const {
    return std::ranges::equal(actual, expected, [&](const ir::Literal& a, const ir::Literal& b) {
      return relative_error(a, b) <= tolerance_;
    });
  }

  static bool judge(const Divergence& divergence) {
    if (!divergence.is_rounding) {
      fail(
          "The engine failed its own check, which is a fault in Stoker. It first goes wrong at {}.",
          to_string(divergence));
    }
    // Near ties flip all the time, but an overflow is worth knowing of.
    const bool overflows = std::isinf(divergence.error);
    log(overflows ? Severity::warning : Severity::verbose,
        "In the build's check, rounding moves the engine away from a plain FP32 run at {}.",
        to_string(divergence));
    return !overflows;
  }

  const Comparison& comparison_;
  const ir::Graph& graph_;
  const program::Backend& backend_;
  const ir::Sizes& sizes_;
  double tolerance_;
};

}  // namespace

bool check_build(const Comparison& comparison, const program::Backend& backend,
                 const ir::Sizes& sizes) {
  try {
    return Check(comparison, backend, sizes).run();
  } catch (const BadInputs& refusal) {
    log(Severity::verbose, "The build can't check itself on made-up inputs: {}", refusal.what());
    return false;
  }
}

bool check_build(const Comparison& comparison, const program::Backend& backend,
                 const Literals& sample) {
  return Check(comparison, backend, sizes_of(comparison.graph, sample)).run(sample);
}

}  // namespace stoker::engine
