#include "cli/labels.h"

#include <cmath>
#include <fstream>
#include <numeric>

#include "cli/common/errors.h"
#include "cli/common/text.h"

namespace stoker::cli {
namespace {

constexpr size_t kShown = 5;

void print_row(std::span<const double> scores, std::span<const std::string> labels) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) {
    return std::isnan(scores[index]) ? -INFINITY : scores[index];
  });
  order.resize(std::min(order.size(), kShown));
  for (const size_t index : order) {
    fmt::print("{:10.4f}  {}\n", scores[index], printable(labels[index]));
  }
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::ifstream file(path);
  std::vector<std::string> labels;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    labels.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (labels.empty()) fail("Can't read any labels from {}.", path);
  return labels;
}

void print_top_classes(const NamedTensors& outputs, std::span<const std::string> labels) {
  bool found = false;
  for (const auto& [name, tensor] : outputs) {
    Shape shape = tensor.shape();
    while (shape.size() > 2 && shape.back() == 1) shape.pop_back();  // As in N x 1000 x 1 x 1.
    if (shape.empty() || shape.back() != std::ssize(labels)) continue;
    found = true;
    const Tensor scores = tensor.cast(DataType::float64);
    const size_t rows = scores.count() / labels.size();
    for (size_t row = 0; row < rows; ++row) {
      fmt::print("{}{}:\n", printable(name), rows == 1 ? "" : fmt::format(", row {}", row));
      print_row(scores.values<double>().subspan(row * labels.size(), labels.size()), labels);
    }
  }
  if (!found) fail("There are {} labels, but no output has that many classes.", labels.size());
}

}  // namespace stoker::cli
