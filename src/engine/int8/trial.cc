#include "engine/int8/trial.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "builder/rebuild.h"
#include "engine/int8/quantize.h"
#include "engine/model_state.h"
#include "engine/profiles.h"
#include "passes/quantized.h"

namespace stoker::engine {
namespace {

using ir::NodeId;

/// At the default tolerance, this lets the worst of many scores be off by about 0.02.
constexpr double kScoreWeight = 25;

/// 1 unless the inputs have an open batch, or a batch of several for a model that fixes it at 1.
int64_t rows_of(const Model& model, const Sample& sample) {
  const auto takes_one = [](const TensorInfo& it) { return !it.shape.empty() && it.shape[0] == 1; };
  const bool is_batched =
      batch_symbol(model.state().graph) || std::ranges::all_of(model.inputs(), takes_one);
  const auto agrees = [&](const Tensor& it) {
    return !it.shape().empty() && it.shape()[0] == sample[0].shape()[0];
  };
  return is_batched && !sample.empty() && std::ranges::all_of(sample, agrees) ? sample[0].shape()[0]
                                                                              : 1;
}

Tensor row_of(const Tensor& tensor, int64_t row, int64_t rows) {
  if (rows == 1) return tensor;
  Shape shape = tensor.shape();
  shape[0] = 1;
  const size_t bytes = tensor.bytes() / rows;
  return {tensor.type(), shape, static_cast<std::byte*>(tensor.data()) + row * bytes, bytes};
}

std::string digest_of(const Sample& sample) {
  std::string text;
  for (const Tensor& tensor : sample) {
    text += digest({static_cast<const char*>(tensor.data()), tensor.bytes()});
    text += to_string(tensor.shape());
  }
  return text;
}

BuildOptions options_for(const Model& model, std::span<const Sample> samples, int threads) {
  Profile profile;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    const auto differs = [&](const Sample& it) { return it[i].shape() != samples[0][i].shape(); };
    if (std::ranges::any_of(samples, differs)) continue;
    profile[model.inputs()[i].name] = ShapeRange::exactly(samples[0][i].shape());
  }
  return {.device = "cpu", .profiles = {profile}, .threads = threads, .self_check = false};
}

/// Sums over one output in all samples.
struct Difference {
  double squares = 0, norm = 0, count = 0;
  bool is_score = true;

  void add(const Tensor& actual, const Tensor& expected) {
    const Tensor got = actual.cast(DataType::float64), wanted = expected.cast(DataType::float64);
    const std::span<double> a = got.values<double>(), b = wanted.values<double>();
    for (size_t i = 0; i < b.size(); ++i) {
      if (!std::isfinite(b[i])) continue;
      squares += std::isfinite(a[i]) ? (a[i] - b[i]) * (a[i] - b[i]) : INFINITY;
      norm += b[i] * b[i];
      is_score &= b[i] >= 0 && b[i] <= 1;
      ++count;
    }
  }

  double error() const {
    if (squares == 0) return 0;
    if (!is_score) return std::sqrt(squares / norm);
    // A mean would hide a detector's few high scores. If there are none, small ones don't matter.
    return std::max(kScoreWeight * std::sqrt(squares / count),
                    std::sqrt(squares / std::max(norm, 1.0)));
  }
};

}  // namespace

std::vector<Sample> canonical_samples(const Model& model, std::span<const NamedTensors> samples) {
  std::multimap<std::string, Sample> sorted;
  for (const NamedTensors& named : samples) {
    const Sample whole = in_input_order(model, named);
    for (const auto& [name, tensor] : named) {
      if (gpu_bytes_at(tensor.data())) fail("Calibration needs '{}' in host memory.", name);
    }
    for (int64_t rows = rows_of(model, whole), row = 0; row < rows; ++row) {
      Sample sample;
      for (const Tensor& tensor : whole) sample.push_back(row_of(tensor, row, rows));
      sorted.emplace(digest_of(sample), sample);
    }
  }
  if (sorted.empty()) fail("Calibration needs at least one sample.");
  std::vector<Sample> result;
  for (auto& [key, sample] : sorted) result.push_back(std::move(sample));
  return result;
}

Runner::Runner(const Model& model, std::span<const Sample> samples, int threads)
    : engine_(build(model, options_for(model, samples, threads))), context_(engine_.context()) {}

NamedTensors Runner::run(const Sample& sample) {
  NamedTensors inputs;
  for (const Tensor& tensor : sample) inputs.add(engine_.inputs()[inputs.size()].name, tensor);
  return context_.run(inputs);
}

Model judged_part(const Model& model) {
  ir::Graph graph = model.state().graph;
  const NodeId end = end_of_straight_part(graph);
  const std::vector<bool> follows_choice = passes::descendants(
      graph, [](const ir::Node& node) { return node.as<ir::TopK>() || node.as<ir::Suppress>(); });
  const std::vector<bool> follows_product = passes::descendants(graph, passes::is_product);
  std::vector<bool> is_wanted(graph.size());
  for (const ir::Port& output : std::exchange(graph.outputs, {})) is_wanted[output.node] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    const ir::Node& node = graph[id];
    if (id < end && (!is_wanted[id] || !follows_product[id])) continue;
    if (id >= end || follows_choice[id] || !is_float(node.type.element) || node.as<ir::Concat>() ||
        node.as<ir::Reshape>() || node.as<ir::Transpose>()) {
      for (const NodeId input : node.inputs) is_wanted[input] = true;
    } else {
      graph.outputs.push_back({std::to_string(id), id});
    }
  }
  graph.nodes.resize(end);
  return make_model(ir::rebuild(graph, [](NodeId, ir::Value copy) { return copy; }));
}

Trial::Trial(Model part, std::span<const Sample> samples, int threads)
    : part_(std::move(part)), samples_(samples), threads_(threads) {
  Runner runner(part_, samples, threads);
  for (const Sample& sample : samples) expected_.push_back(runner.run(sample));
}

double Trial::error(const Scales& scales) const {
  if (scales.empty()) return 0;
  Runner runner(quantize(part_, scales), samples_, threads_);
  std::vector<Difference> differences(part_.outputs().size());
  for (size_t i = 0; i < samples_.size(); ++i) {
    const NamedTensors outputs = runner.run(samples_[i]);
    for (size_t k = 0; k < outputs.size(); ++k) differences[k].add(outputs[k], expected_[i][k]);
  }
  double largest = 0;
  for (const Difference& difference : differences) largest = std::max(largest, difference.error());
  return largest;
}

}  // namespace stoker::engine
