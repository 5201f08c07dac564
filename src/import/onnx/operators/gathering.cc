#include "import/indexing.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Value gather_nd(const Node& n) {
  const Value data = n[0], indices = n.at_least(1, 1);
  const int batch = checked_axis(n.integer("batch_dims", 0), indices.rank());
  Values coordinates;
  for (int axis = 0; axis < batch; ++axis) {
    coordinates.push_back(squeeze(coordinate(indices, axis), -1));
  }
  for (const Value part : axis_list(indices)) coordinates.push_back(part);
  const int depth = static_cast<int>(coordinates.size());
  if (depth == batch) fail("an index must have at least one coordinate");
  return gather(merge(data, 0, depth), flat_index(coordinates, extents(data, 0, depth)), 0);
}

Value reverse_sequence(const Node& n) {
  const Value x = n.at_least(0, 2);
  const int time = checked_axis(n.integer("time_axis", 0), 2);
  return reverse_prefixes(x, time,
                          along(n[1], checked_axis(n.integer("batch_axis", 1), 2), x.rank()));
}

/// The mean, sum or list of the weighted negatives of the targets' log probabilities.
Value likelihood_loss(const Node& n, Value log_probabilities) {
  Value targets = as_index(n[1]);
  Value counts = filled(targets, 1, targets.shape()) > 0.0;
  if (n.has("ignore_index")) counts = logical_not(equal(targets, Dim(n.integer("ignore_index"))));
  targets = where(counts, targets, 0.0);
  const Value weights =
      where(counts, n.optional(2) ? gather(n[2], targets, 0) : scalar_like(n[0], 1), 0.0);
  const Value chosen = squeeze(take_along(log_probabilities, unsqueeze(targets, 1), 1), 1);
  const Value losses = where(counts, -chosen * weights, 0.0);

  const std::string_view reduction = n.choice("reduction", {"mean", "sum", "none"});
  const auto total = [](Value x) { return only_element(sum(flatten(x), {0})); };
  if (reduction == "none") return losses;
  return reduction == "sum" ? total(losses) : total(losses) / total(weights);
}

Variables cross_entropy_loss(const Node& n) {
  const Value log_probabilities = log_softmax(n.at_least(0, 2), 1);
  return {likelihood_loss(n, log_probabilities), log_probabilities};
}

constexpr Operator kOperators[] = {
    {"Gather", [](const Node& n) { return gather(n[0], n[1], n.axis(n[0].rank(), 0)); }},
    {"GatherElements",
     [](const Node& n) { return take_along(n[0], n[1], n.axis(n[0].rank(), 0)); }},
    {"GatherND", gather_nd},
    {"NegativeLogLikelihoodLoss",
     [](const Node& n) { return likelihood_loss(n, n.at_least(0, 2)); }, kWiden},
    {"ReverseSequence", reverse_sequence},
    {"SoftmaxCrossEntropyLoss", cross_entropy_loss, kWiden},
};

}  // namespace

constexpr Family kGathering{"Gathering", kOperators};

}  // namespace stoker::import::onnx
