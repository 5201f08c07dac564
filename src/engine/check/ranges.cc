#include "engine/check/ranges.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "builder/formulas.h"
#include "builder/rebuild.h"
#include "cpu/backend.h"
#include "cuda/cache.h"
#include "engine/check/runs.h"
#include "engine/profiles.h"
#include "flow/perform.h"
#include "program/rounding.h"

namespace stoker::engine {
namespace {

/// An eighth of FP16's limit, which leaves room for inputs that the samples lack.
constexpr float kLargestNarrow = 8192;

/// What a run on made-up inputs may take. They may also keep a loop going for ever.
constexpr double kMostOperations = 1e12, kMostBytes = 2e10;
constexpr int kMostPieceRuns = 1000;

/// Infinities are left out, since FP16 holds them.
ir::Value peak_of(ir::Value x) {
  ir::Axes all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  const ir::Value size = map(ir::Function::abs, {x});
  const ir::Value is_finite = map(ir::Function::less, {size, scalar_like(x, INFINITY)});
  return reduce(ir::Combine::max, select(is_finite, size, scalar_like(x, 0)), all);
}

float peak_of(std::span<const float> values) {
  float peak = 0;
  for (const float value : values) {
    if (std::abs(value) > peak && std::isfinite(value)) [[unlikely]]
      peak = std::abs(value);
  }
  return peak;
}

/// The wide origins, and the values that made them so, for the log.
struct Findings {
  std::set<int> origins;
  std::vector<std::string> values;
};

/// A graph without control nodes, as it would be optimised, with the peak of each value that FP16
/// would round as one more output.
class Probed {
 public:
  explicit Probed(const ir::Graph& graph)
      : source_(passes::decompose(passes::optimize(graph), [](auto&&...) { return true; })),
        values_(program::rounded_values(source_)),
        peaks_(values_.size()) {
    size_t next = 0;
    graph_ = ir::rebuild(source_, [&](ir::NodeId id, ir::Value copy) {
      if (next < values_.size() && values_[next].node == id) probe(next++, copy);
      return copy;
    });
  }

  const program::Program& compile(program::Backend& backend, const ir::Sizes& sizes) {
    if (!executable_) executable_ = backend.compile(graph_, sizes, {});
    return executable_->program();
  }

  Literals run(const program::Backend& backend, const ir::Sizes& sizes, const Literals& inputs) {
    const Literals outputs = run_once(backend, *executable_, graph_, sizes, inputs);
    for (size_t port = 0; port < probed_.size(); ++port) {
      float& peak = peaks_[probed_[port]];
      peak = std::max(peak, outputs[port].as<float>()[0]);
    }
    return {outputs.begin() + std::ssize(probed_), outputs.end()};
  }

  void add_to(Findings& findings) const {
    for (size_t i = 0; i < values_.size(); ++i) {
      if (peaks_[i] <= kLargestNarrow) continue;
      const auto& [node, products] = values_[i];
      const auto widen = [&](ir::NodeId id) {
        findings.origins.insert(source_[id].origins.begin(), source_[id].origins.end());
      };
      widen(node);
      std::ranges::for_each(products, widen);
      const bool is_weights = source_[node].as<ir::Constant>() != nullptr;
      findings.values.push_back(fmt::format("{}'{}' ({:.3g})", is_weights ? "the weights for " : "",
                                            tensor_name(source_, is_weights ? products[0] : node),
                                            peaks_[i]));
    }
  }

 private:
  void probe(size_t index, ir::Value value) {
    if (const auto* constant = value.as<ir::Constant>()) {
      peaks_[index] = peak_of(constant->value.as<float>());
    } else if (!value.builder().is_constant(value)) {
      value.builder().output("peak", peak_of(value));
      probed_.push_back(index);
    }
  }

  ir::Graph source_, graph_;
  std::vector<program::Rounded> values_;
  std::vector<float> peaks_;
  /// For each added output, its place in `values_`. They come first.
  std::vector<size_t> probed_;
  std::unique_ptr<program::Executable> executable_;
};

class Analysis {
 public:
  Analysis(const ir::Graph& graph, int threads)
      : graph_(graph),
        script_(flow::write_script(graph)),
        backend_(cpu::make_backend(Precision::fp32, threads)) {
    for (const flow::Piece& piece : script_.pieces) pieces_.emplace_back(piece.graph);
  }

  void observe(const Literals& inputs, bool is_limited) {
    flow::evaluate(graph_, script_, inputs,
                   [&](int piece, const ir::Sizes& sizes, const Literals& given) {
                     const program::Program& program = pieces_[piece].compile(*backend_, sizes);
                     if (is_limited) spend(program, sizes);
                     return pieces_[piece].run(*backend_, sizes, given);
                   });
  }

  void observe_made_up() {
    try {
      const ir::Sizes sizes = size_range(graph_, {}).opt;
      if (has_large_port(graph_, graph_.inputs, sizes)) fail("they would be too large");
      observe(plausible_inputs(graph_, sizes), true);
    } catch (const Error& error) {
      log(Severity::info,
          "Give samples, or the build may miss tensors too large for FP16. Made-up inputs failed: "
          "{}",
          error.what());
    }
  }

  Findings findings() const {
    Findings findings;
    for (const Probed& piece : pieces_) piece.add_to(findings);
    return findings;
  }

 private:
  void spend(const program::Program& program, const ir::Sizes& sizes) {
    for (const program::Step& step : program.steps) {
      const program::Work work = work_of(program, step, sizes);
      spent_.operations += work.operations;
      spent_.bytes += work.bytes;
    }
    if (++runs_ > kMostPieceRuns || spent_.operations > kMostOperations ||
        spent_.bytes > kMostBytes)
      fail("the model takes too long on them");
  }

  const ir::Graph& graph_;
  flow::Script script_;
  std::unique_ptr<program::Backend> backend_;
  std::vector<Probed> pieces_;
  program::Work spent_;
  int runs_ = 0;
};

/// A line of the wide origins' numbers, and then the values' names.
std::string analyse(const ir::Graph& graph, std::span<const Literals> samples, int threads) {
  Analysis analysis(graph, threads);
  for (const Literals& sample : samples) analysis.observe(sample, false);
  if (samples.empty()) analysis.observe_made_up();
  const auto [origins, values] = analysis.findings();
  return fmt::format("{}\n{}", fmt::join(origins, " "), fmt::join(values, ", "));
}

std::string cache_key(const ir::Graph& graph, std::span<const Literals> samples) {
  std::string content = fmt::format("ranges {} {} {}", version(), kLargestNarrow, text(graph));
  for (const ir::Node& node : graph.nodes) {
    content += fmt::format("{};", fmt::join(node.origins, " "));
    if (const auto* constant = node.as<ir::Constant>())
      content += fingerprint({&constant->value, 1});
  }
  for (const ir::Origin& origin : graph.origins)
    content += origin.result + (origin.is_wide ? '!' : ' ');
  for (const Literals& sample : samples) content += fingerprint(sample);
  return digest(content);
}

}  // namespace

ir::Graph with_wide_origins(ir::Graph graph, std::span<const Literals> samples, int threads) {
  const cuda::Cache cache;
  const std::string key = cache_key(graph, samples);
  std::optional<std::string> answer = cache.find(key);
  if (!answer) cache.store(key, answer.emplace(analyse(graph, samples, threads)));

  const size_t line_end = answer->find('\n');
  std::istringstream numbers(answer->substr(0, line_end));
  for (size_t origin = 0; numbers >> origin;) graph.origins.at(origin).is_wide = true;
  if (const std::string values = answer->substr(line_end + 1); !values.empty()) {
    log(Severity::info, "These come near FP16's limit of 65504, so they keep 32 bits: {}.", values);
  }
  return graph;
}

}  // namespace stoker::engine
