#include "engine/pieces.h"

#include "base/error.h"
#include "ir/bind.h"

namespace stoker::engine {
namespace {

/// An everyday size, and then the two values of a branch's condition.
constexpr int64_t kGuesses[] = {64, 1, 0};
/// Timing kernels on more elements than this is not worth a guess.
constexpr int64_t kLargestGuessed = int64_t{1} << 26;

/// Whether the conditions hold that mention `symbol` and no later one.
bool is_possible(const ir::Graph& graph, int symbol, const ir::Sizes& sizes) {
  return std::ranges::all_of(graph.conditions, [&](const ir::Condition& condition) {
    const std::vector<int> symbols = (condition.left - condition.right).symbols();
    return symbols.empty() || symbols.back() != symbol || ir::holds(condition, sizes);
  });
}

bool is_modest(const ir::Graph& graph, const ir::Sizes& sizes) {
  return std::ranges::all_of(graph.nodes, [&](const ir::Node& node) {
    return ir::is_static(node.type.shape) ||
           ir::product(node.type.shape).evaluate(sizes) <= kLargestGuessed;
  });
}

}  // namespace

Pieces::Pieces(const ir::Graph& graph, const Device& device, std::span<const SizeRange> ranges,
               const Progress& progress)
    : script_(flow::write_script(graph)), executables_(script_.pieces.size()) {
  for (const auto& [kind, piece, partner] : script_.instructions) {
    if (kind != flow::Instruction::Kind::run) continue;
    std::vector<SizeRange> own;
    for (const SizeRange& range : ranges) {
      const std::optional<ir::Sizes> opt = guess(piece, range.opt);
      if (!opt) continue;
      own.push_back({guess(piece, range.min).value_or(*opt), *opt,
                     guess(piece, range.max).value_or(*opt), range.pins});
    }
    executables_[piece] =
        std::make_unique<Executables>(script_.pieces[piece].graph, device, own, progress);
  }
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
      for (const int64_t value : kGuesses) {
        sizes[symbol] = value;
        if (is_possible(graph, symbol, sizes)) break;
      }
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

}  // namespace stoker::engine
