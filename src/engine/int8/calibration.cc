#include "stoker/calibration.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "builder/formulas.h"
#include "builder/rebuild.h"
#include "engine/int8/quantize.h"
#include "engine/int8/trial.h"
#include "engine/model_state.h"
#include "ir/axes.h"
#include "ir/bind.h"

namespace stoker {
namespace engine {
namespace {

using ir::Value;

/// Ranges come from all samples. These many judge the whole, and these many one tensor's harm.
constexpr size_t kJudging = 32, kRanking = 8;

/// A float32 scalar for each of a candidate's values in one sample.
using Measure = std::function<Value(Value x, size_t candidate)>;

Value over_all(ir::Combine combine, Value x) {
  return reshape(reduce(combine, x, ir::all_axes(x.rank())), {});
}

class Calibrator {
 public:
  Calibrator(const Model& model, std::span<const NamedTensors> samples,
             const CalibrationOptions& options)
      : model_(model),
        graph_(model.state().graph),
        options_(options),
        samples_(canonical_samples(model, samples)),
        candidates_(find_candidates(graph_)) {}

  Calibration run() {
    list_tensors();
    if (open_.empty()) return result_;
    find_scales();
    if (open_.empty()) return result_;
    find_errors();
    keep_accuracy();
    return result_;
  }

 private:
  void tell(std::string_view phase, size_t done, size_t total) const {
    if (options_.progress) options_.progress(phase, done, total);
  }

  std::span<const Sample> first(size_t count) const {
    return std::span(samples_).first(std::min(count, samples_.size()));
  }

  /// For the first sample. A size that the data decides counts as 0.
  double multiply_adds(const Candidate& candidate, const ir::Sizes& sizes) const {
    double total = 0;
    for (const ir::NodeId id : candidate.products) {
      const ir::Shape& right = graph_[graph_[id].inputs[1]].type.shape;
      const ir::Dim depth = graph_[id].as<ir::Conv>() ? ir::product(std::span(right).subspan(1))
                                                      : right[right.size() - 2];
      total += static_cast<double>((ir::product(graph_[id].type.shape) * depth).evaluate(sizes));
    }
    return std::max(total, 0.0);
  }

  void list_tensors() {
    std::vector<Shape> shapes;
    for (const Tensor& tensor : samples_[0]) shapes.push_back(tensor.shape());
    const ir::Sizes sizes = ir::bind_symbols(graph_, shapes);
    double total = 0;
    for (const Candidate& it : candidates_) {
      if (it.obstacle.empty()) open_.push_back(result_.tensors.size());
      const double work = multiply_adds(it, sizes);
      result_.tensors.push_back({it.name, std::string(it.obstacle), 0, 0, work});
      total += work;
    }
    for (CalibratedTensor& tensor : result_.tensors) tensor.share /= std::max(total, 1.0);
  }

  /// For each of `measures` and then each open candidate, its values over the samples.
  std::vector<std::vector<double>> measure(std::span<const Measure> measures,
                                           std::span<const Sample> samples) const {
    ir::Graph graph = graph_;
    graph.nodes.resize(end_of_straight_part(graph));
    graph.outputs.clear();
    std::vector<Value> values;
    const auto add_outputs = [&](ir::NodeId id, Value copy) {
      values.push_back(copy);
      if (id + 1 < graph.size()) return copy;
      for (size_t i = 0; i < measures.size() * open_.size(); ++i) {
        const size_t index = open_[i % open_.size()];
        const Value x = cast(values[candidates_[index].node], DataType::float32);
        copy.builder().output(std::to_string(i), measures[i / open_.size()](x, index));
      }
      return copy;
    };
    Runner runner(make_model(ir::rebuild(graph, add_outputs)), samples, options_.threads);
    std::vector<std::vector<double>> columns(measures.size() * open_.size());
    for (size_t done = 0; done < samples.size(); ++done) {
      tell("calibrating", done, samples.size());
      const NamedTensors outputs = runner.run(samples[done]);
      for (size_t i = 0; i < columns.size(); ++i)
        columns[i].push_back(outputs[i].values<float>()[0]);
    }
    tell("calibrating", samples.size(), samples.size());
    return columns;
  }

  /// Nothing is clipped: rare peaks are often what a model is looking for.
  void find_scales() {
    const Measure peak = [](Value x, size_t /*candidate*/) {
      return over_all(ir::Combine::max, map(ir::Function::abs, {x}));
    };
    const std::vector<std::vector<double>> peaks = measure({&peak, 1}, samples_);
    Scales scales;  // Layers that work in place give several tensors one name.
    for (size_t i = 0; i < open_.size(); ++i) {
      const std::string& name = candidates_[open_[i]].name;
      for (const double value : peaks[i]) {
        if (!(value < INFINITY)) fail("A calibration sample gives '{}' the value {}.", name, value);
        scales[name] = std::max(scales[name], static_cast<float>(value / INT8_MAX));
      }
    }
    std::erase_if(open_, [&](size_t index) {
      CalibratedTensor& tensor = result_.tensors[index];
      tensor.scale = scales[tensor.name];
      if (!is_usable(tensor.scale)) tensor.reason = "the samples give it no usable range";
      return !tensor.reason.empty();
    });
  }

  void find_errors() {
    const Measure signal = [](Value x, size_t /*candidate*/) {
      return over_all(ir::Combine::sum, x * x);
    };
    const Measure noise = [&](Value x, size_t index) {
      return signal(through_codes(x, candidates_[index], result_.tensors[index].scale) - x, index);
    };
    const auto sums = measure(std::array{signal, noise}, first(kJudging));
    const auto total = [&](size_t i) { return std::reduce(sums[i].begin(), sums[i].end()); };
    for (size_t i = 0; i < open_.size(); ++i) {
      if (total(i) > 0)
        result_.tensors[open_[i]].error = std::sqrt(total(open_.size() + i) / total(i));
    }
  }

  Scales scales_of(std::span<const size_t> indices) const {
    Scales scales;
    for (const size_t i : indices) scales[result_.tensors[i].name] = result_.tensors[i].scale;
    return scales;
  }

  /// Sorts the open candidates by their harm for the work that they save, least first, and gives
  /// each the error that it alone causes.
  std::map<size_t, double> rank(const Model& part) {
    const Trial trial(part, first(kRanking), options_.threads);
    std::map<size_t, double> harm;
    for (const size_t index : open_) {
      tell("weighing tensors", harm.size(), open_.size());
      harm[index] = trial.error(scales_of({&index, 1}));
    }
    tell("weighing tensors", open_.size(), open_.size());
    std::ranges::stable_sort(open_, {}, [&](size_t index) {
      // Errors add as squares. One that is too large alone goes last, however much it would save.
      return std::pair(harm[index] > options_.tolerance,
                       harm[index] * harm[index] / (result_.tensors[index].share + 1e-9));
    });
    return harm;
  }

  void keep_accuracy() {
    const Model part = judged_part(model_);
    const Trial trial(part, first(kJudging), options_.threads);
    result_.error = trial.error(scales_of(open_));
    if (result_.error <= options_.tolerance) return;

    const std::map<size_t, double> harm = rank(part);
    size_t good = 0;
    result_.error = 0;
    for (size_t bad = open_.size(); bad - good > 1;) {
      const size_t count = std::midpoint(good, bad);
      const double error = trial.error(scales_of(std::span(open_).first(count)));
      (error <= options_.tolerance ? good : bad) = count;
      if (good == count) result_.error = error;
    }
    for (const size_t index : std::span(open_).subspan(good)) {
      result_.tensors[index].reason =
          fmt::format("in 8 bits it alone causes an error of {:.3g}", harm.at(index));
    }
  }

  const Model& model_;
  const ir::Graph& graph_;
  const CalibrationOptions& options_;
  std::vector<Sample> samples_;
  std::vector<Candidate> candidates_;
  /// Its tensors are the candidates.
  Calibration result_;
  /// Those that may yet have 8 bits.
  std::vector<size_t> open_;
};

}  // namespace
}  // namespace engine

Calibration calibrate(const Model& model, std::span<const NamedTensors> samples,
                      const CalibrationOptions& options) {
  if (!(options.tolerance >= 0)) fail("The tolerance can't be {}.", options.tolerance);
  return engine::Calibrator(model, samples, options).run();
}

Scales Calibration::scales() const {
  Scales kept;
  for (const CalibratedTensor& tensor : tensors) {
    if (tensor.reason.empty()) kept[tensor.name] = tensor.scale;
  }
  return kept;
}

double Calibration::share() const {
  double total = 0;
  for (const CalibratedTensor& tensor : tensors) {
    if (tensor.reason.empty() || tensor.reason == engine::kAlreadyQuantized) total += tensor.share;
  }
  return total;
}

std::string to_string(const Calibration& calibration) {
  std::string text =
      fmt::format("INT8 does {:.1f}% of the multiply-adds, with an error of {:.3g} in the outputs.",
                  100 * calibration.share(), calibration.error);
  // Tensors with one reason share a line, since a network may have dozens.
  std::map<std::string, std::vector<const CalibratedTensor*>> by_reason;
  for (const CalibratedTensor& tensor : calibration.tensors) {
    if (!tensor.reason.empty() && tensor.reason != engine::kAlreadyQuantized) {
      by_reason[tensor.reason].push_back(&tensor);
    }
  }
  for (const auto& [reason, tensors] : by_reason) {
    double share = 0;
    for (const CalibratedTensor* tensor : tensors) share += tensor->share;
    const std::string more =
        tensors.size() > 1 ? fmt::format(" and {} more", tensors.size() - 1) : "";
    const std::string& name = tensors[0]->name;
    text += fmt::format("\n  {:.1f}% in floats for {}{}: {}.", 100 * share,
                        name.empty() ? "a tensor" : "'" + name + "'", more, reason);
  }
  return text;
}

}  // namespace stoker
