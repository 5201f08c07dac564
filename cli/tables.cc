#include "cli/tables.h"

#include <fmt/format.h>

#include "cli/common/text.h"

namespace stoker::cli {
namespace {

/// Exporters spell some operators with dozens of nodes, of which the ends say enough.
std::string nodes_text(std::span<const std::string> nodes) {
  constexpr size_t kShown = 4;
  if (nodes.size() <= kShown) return fmt::to_string(fmt::join(nodes, ", "));
  return fmt::format("{}, ... {} more ..., {}", fmt::join(nodes.first(kShown - 2), ", "),
                     nodes.size() - kShown + 1, nodes.back());
}

std::string figures(const StepInfo& step, bool timed) {
  const std::string floor =
      step.floor_seconds > 0 ? fmt::format("{:.1f}", step.floor_seconds * 1e6) : "-";
  return (timed ? fmt::format("{:10.1f} {:>8} ", step.seconds * 1e6, floor) : "") +
         fmt::format("{:9.3f} {:9.3f}", step.operations / 1e9, step.bytes / 1e6);
}

}  // namespace

std::string engine_line(const Engine& engine) {
  return fmt::format("{}, {}", engine.device_name(), name_of(engine.precision()));
}

std::string shapes_line(const Engine& engine, std::span<const Shape> shapes) {
  std::vector<std::string> parts;
  for (const Shape& shape : shapes) {
    parts.push_back(printable(engine.inputs()[parts.size()].name) + ' ' + to_string(shape));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

void print_steps(std::span<const StepInfo> steps, bool timed) {
  fmt::print("{:>5} {}{:>9} {:>9}  computes | kernel | nodes\n", "step",
             timed ? fmt::format("{:>10} {:>8} ", "us", "floor") : "", "GFLOP", "MB");
  StepInfo total;
  for (size_t i = 0; i < steps.size(); ++i) {
    const StepInfo& step = steps[i];
    fmt::print("{:5} {}  {} | {} | {}\n", i, figures(step, timed), step.summary, step.kernel,
               printable(nodes_text(step.nodes)));
    total.seconds += step.seconds;
    total.floor_seconds += step.floor_seconds;
    total.operations += step.operations;
    total.bytes += step.bytes;
  }
  fmt::print("total {}\n", figures(total, timed));
}

}  // namespace stoker::cli
