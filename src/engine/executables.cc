#include "engine/executables.h"

#include <fmt/format.h>

#include "base/log.h"

namespace stoker::engine {
namespace {

bool allows(const Pins& pins, const ir::Sizes& sizes) {
  return std::ranges::equal(pins, sizes,
                            [](int64_t pin, int64_t size) { return pin == kOpen || pin == size; });
}

std::string shapes_text(const ir::Graph& graph, const ir::Sizes& sizes) {
  std::vector<std::string> parts;
  for (const Shape& shape : shapes_at(graph, graph.inputs, sizes))
    parts.push_back(to_string(shape));
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

Executables::Executables(const ir::Graph& graph, const Device& device,
                         std::span<const SizeRange> ranges, const Progress& progress,
                         Severity late_compiles)
    : graph_(graph),
      backend_(*device.backend),
      late_compiles_(late_compiles),
      late_mutex_(*device.compiling) {
  std::map<Pins, ir::Graph> optimized;
  const auto compile = [&](const Pins& pins, const ir::Sizes& typical) {
    const auto is_same = [&](const Entry& e) { return e.pins == pins && e.typical == typical; };
    // A guess that the model refuses can't be timed. The first run will bring real sizes.
    if (std::ranges::any_of(built_, is_same) || !is_valid(graph, typical)) return;
    if (!optimized.contains(pins)) {
      if (progress) progress("optimising", 0, 1);
      optimized.emplace(pins, optimized_for(graph, pins));
    }
    log(Severity::verbose, "Compiling for {}.", shapes_text(graph, typical));
    built_.push_back({pins, typical, backend_.compile(optimized.at(pins), typical, progress)});
  };

  for (const SizeRange& range : ranges) {
    compile(range.pins, range.opt);
    if (!device.is_cpu()) {
      for (const ir::Sizes& typical : size_classes(graph, range)) compile(range.pins, typical);
    }
    if (nearest(built_, range.max) == nullptr) compile(range.pins, range.max);
  }
}

const program::Executable& Executables::for_sizes(const ir::Sizes& sizes) const {
  if (const auto* const found = nearest(built_, sizes)) return *found;
  const std::lock_guard lock(late_mutex_);
  if (const auto* const found = nearest(late_, sizes)) return *found;
  log(late_compiles_, "No profile covers {}, so compiling once more, for any shape.",
      shapes_text(graph_, sizes));
  const Pins none(sizes.size(), kOpen);
  late_.push_back({none, sizes, backend_.compile(optimized_for(graph_, none), sizes, {})});
  return *late_.back().executable;
}

std::string Executables::save() const {
  const std::lock_guard lock(late_mutex_);
  return backend_.save();
}

const program::Executable* Executables::nearest(std::span<const Entry> entries,
                                                const ir::Sizes& sizes) {
  // Between equally near ones, fewer open axes make faster kernels.
  const auto cost = [&](const Entry& entry) {
    return std::pair(distance(entry.typical, sizes), std::ranges::count(entry.pins, kOpen));
  };
  const Entry* best = nullptr;
  for (const Entry& entry : entries) {
    if (!allows(entry.pins, sizes) || !entry.executable->fits(sizes)) continue;
    if (best == nullptr || cost(entry) < cost(*best)) best = &entry;
  }
  return best == nullptr ? nullptr : best->executable.get();
}

ir::Graph optimized_for(const ir::Graph& graph, const Pins& pins) {
  if (std::ranges::count(pins, kOpen) == std::ssize(pins)) return passes::optimize(graph);
  return passes::optimize(passes::specialize(graph, substitution(pins)));
}

}  // namespace stoker::engine
