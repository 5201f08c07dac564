#include "engine/pieces.h"

#include "base/error.h"
#include "base/switches.h"
#include "flow/defer_counts.h"
#include "ir/bind.h"

namespace stoker::engine {
namespace {

/// Timing kernels on more elements than this is not worth a guess.
constexpr int64_t kLargestGuessed = int64_t{1} << 26;

/// Gives `symbol` a value that suits the conditions that mention it and no later one, if it can.
void guess_symbol(const ir::Graph& graph, int symbol, ir::Sizes& sizes) {
  constexpr int64_t kEverydaySize = 64;
  std::vector<ir::Condition> conditions;
  std::vector<int64_t> values{kEverydaySize};
  for (const ir::Condition& condition : graph.conditions) {
    const ir::Dim slack = condition.right - condition.left;
    if (slack.is_constant() || slack.symbols().back() != symbol) continue;
    conditions.push_back(condition);
    // Where the slack would be zero if it were linear, as it mostly is.
    sizes[symbol] = 1;
    const int64_t at_one = slack.evaluate(sizes);
    sizes[symbol] = 2;
    const int64_t slope = (ir::Dim(slack.evaluate(sizes)) - at_one).value();
    if (slope != 0) values.push_back(std::max<int64_t>(1 - at_one / slope, 0));
  }
  values.insert(values.end(), {1, 0});
  for (const int64_t value : values) {
    sizes[symbol] = value;
    if (std::ranges::all_of(conditions, [&](const auto& c) { return ir::holds(c, sizes); })) return;
  }
}

bool is_modest(const ir::Graph& graph, const ir::Sizes& sizes) {
  return std::ranges::all_of(graph.nodes, [&](const ir::Node& node) {
    return ir::is_static(node.type.shape) ||
           ir::product(node.type.shape).evaluate(sizes) <= kLargestGuessed;
  });
}

}  // namespace

Pieces::Pieces(ir::Graph graph, const Device& device, std::span<const SizeRange> ranges,
               const Progress& progress, std::unique_ptr<const Pieces> preferred)
    : graph_(std::move(graph)),
      script_(flow::write_script(graph_)),
      preferred_(std::move(preferred)),
      executables_(script_.pieces.size()) {
  for (const auto& [kind, piece, partner] : script_.instructions) {
    if (kind != flow::Instruction::Kind::run) continue;
    std::vector<SizeRange> own;
    for (const SizeRange& range : ranges) {
      if (&for_sizes(range.opt) != this && &for_sizes(range.max) != this) continue;
      const std::optional<ir::Sizes> opt = guess(piece, range.opt);
      if (!opt) continue;
      own.push_back({guess(piece, range.min).value_or(*opt), *opt,
                     guess(piece, range.max).value_or(*opt), range.pins});
    }
    // No profile could have told of these sizes, so a late compilation is nothing to report.
    executables_[piece] = std::make_unique<Executables>(script_.pieces[piece].graph, device, own,
                                                        progress, Severity::verbose);
  }
}

const Pieces& Pieces::for_sizes(const ir::Sizes& sizes) const {
  return preferred_ && is_valid(preferred_->graph_, sizes) ? *preferred_ : *this;
}

ir::Sizes Pieces::relevant(int piece, ir::Sizes sizes) const {
  for (size_t symbol = 0; symbol < sizes.size(); ++symbol) {
    if (script_.is_late[symbol] && !script_.pieces[piece].mentions[symbol]) sizes[symbol] = 1;
  }
  return sizes;
}

std::optional<ir::Sizes> Pieces::guess(int piece, ir::Sizes sizes) const {
  const ir::Graph& graph = script_.pieces[piece].graph;
  sizes = relevant(piece, std::move(sizes));
  bool is_guessed = false;
  try {
    for (int symbol = 0; symbol < sizes.size(); ++symbol) {
      if (!script_.is_late[symbol] || !script_.pieces[piece].mentions[symbol]) continue;
      is_guessed = true;
      guess_symbol(graph, symbol, sizes);
    }
    if (is_valid(graph, sizes) && (!is_guessed || is_modest(graph, sizes))) return sizes;
  } catch (const Error&) {
    return std::nullopt;  // Sizes that no data would give can overflow or divide by zero.
  }
  return std::nullopt;
}

const program::Executable& Pieces::executable(int piece, const ir::Sizes& sizes) const {
  return executables_[piece]->for_sizes(sizes);
}

std::unique_ptr<const Pieces> make_pieces(const ir::Graph& graph, const Device& device,
                                          std::span<const SizeRange> ranges,
                                          const Progress& progress) {
  if (!has_control(graph)) return nullptr;
  // Padding costs work and saves a launch, and the CPU has no launches.
  const bool defers = !device.is_cpu() || debug_switch("defer-counts");
  std::unique_ptr<const Pieces> preferred;
  if (auto deferred = defers ? flow::defer_counts(graph) : std::nullopt) {
    preferred = std::make_unique<Pieces>(*std::move(deferred), device, ranges, progress);
  }
  return std::make_unique<Pieces>(graph, device, ranges, progress, std::move(preferred));
}

}  // namespace stoker::engine
