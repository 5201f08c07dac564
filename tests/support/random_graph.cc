#include "support/random_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "reference/evaluate.h"
#include "stoker/error.h"
#include "support/compare.h"
#include "support/random_steps.h"

namespace stoker::testing {
namespace {

const std::vector<ir::Sizes>& all_sizes() {
  static const std::vector<ir::Sizes> sizes = {{3, 9}, {1, 1}, {2, 4}};  // The largest is first.
  return sizes;
}

bool is_small(Value x) {
  constexpr int64_t kMostElements = 12000;
  return x.rank() <= 5 && product(x.shape()).evaluate(all_sizes()[0]) <= kMostElements;
}

Value fresh_input(Dice& dice, Network& net) {
  Shape shape(1 + dice.below(4));
  do {
    for (Dim& dim : shape) dim = dice.one_of<Dim>({1, 2, 3, 4, 5, 7, 8, 16, Dim::symbol(1)});
    if (dice.flip()) shape[0] = Dim::symbol(0);
    if (dice.flip()) shape.back() = dice.one_of({3, 8, 16, 24, 64});
  } while (product(shape).evaluate(all_sizes()[0]) > 2000);
  return net.normal(shape);
}

/// With empty inputs, a graph may take an element that isn't there, or the mean of none.
bool stays_finite(const ir::Graph& graph, std::span<const ir::Literal> inputs) {
  ir::Graph exposed = graph;
  for (ir::NodeId id = 0; id < graph.size(); ++id) exposed.outputs.push_back({"", id});
  try {
    return std::ranges::all_of(reference::evaluate(exposed, inputs), [](const ir::Literal& value) {
      return std::ranges::all_of(value.floats(), [](double x) { return std::isfinite(x); });
    });
  } catch (const Error&) {
    return false;
  }
}

std::string fault_of(const Recipe& recipe, const Check& check) {
  try {
    return check(RandomGraph(recipe));
  } catch (const std::exception& error) {
    return fmt::format("it threw: {}", error.what());
  }
}

ir::NodeId node_count(const Recipe& recipe) { return RandomGraph(recipe).graph.size(); }

Recipe shrink(Recipe recipe, const Check& check) {
  for (size_t i = 0; i < recipe.size() && recipe.size() > 1;) {
    Recipe shorter = recipe;
    shorter.erase(shorter.begin() + static_cast<ptrdiff_t>(i));
    // Steps do other things on other operands, so a shorter recipe may make a larger graph.
    if (node_count(shorter) > node_count(recipe) || fault_of(shorter, check).empty()) {
      ++i;
    } else {
      recipe = std::move(shorter);
      i = 0;
    }
  }
  return recipe;
}

}  // namespace

Recipe draw_recipe(uint32_t seed) {
  std::mt19937 random(seed);
  Recipe recipe(2 + random() % 14);
  for (uint32_t& step : recipe) step = random();
  return recipe;
}

RandomGraph::RandomGraph(const Recipe& recipe) : sizes(all_sizes()) {
  Network net;
  // One input has both symbols, so that any other may use them.
  net.normal({net.symbol("batch"), net.symbol("length")});
  std::vector<Value> values;
  std::vector<bool> is_output;
  for (const uint32_t seed : recipe) {
    Dice dice(seed);
    if (values.empty()) {
      values = {fresh_input(dice, net)};
      is_output = {false};
    }
    // Mostly a chain, with some branches and some values that are both used and returned.
    const size_t chosen = dice.below(4) == 0 ? dice.below(std::ssize(values)) : values.size() - 1;
    Value result;
    while (!result || !is_small(result)) result = random_step(dice, values[chosen], values);
    is_output[chosen] = is_output[chosen] && dice.below(10) == 0;
    values.push_back(result);
    is_output.push_back(true);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_output[i]) net.output(fmt::format("y{}", i), values[i]);
  }
  for (const ir::Sizes& each : sizes) inputs.push_back(net.draw_inputs(each));
  graph = net.finish();
  for (const ir::Sizes& each : {ir::Sizes{0, 3}, ir::Sizes{2, 0}}) {
    std::vector<ir::Literal> drawn = net.draw_inputs(each);
    if (!stays_finite(graph, drawn)) continue;
    sizes.push_back(each);
    inputs.push_back(std::move(drawn));
  }
}

std::string find_fault(int count, const Check& check, int shard, int shards) {
  uint32_t first = 0;
  if (const char* chosen = std::getenv("STOKER_RANDOM_GRAPHS")) {
    const std::string range = chosen;
    const size_t plus = range.find('+');
    if (plus != std::string::npos) first = std::stoul(range);
    count = std::stoi(range.substr(plus + 1));
  }
  for (uint32_t seed = first; seed < first + count; ++seed) {
    if (seed % shards != shard || fault_of(draw_recipe(seed), check).empty()) continue;
    const Recipe smallest = shrink(draw_recipe(seed), check);
    return fmt::format("STOKER_RANDOM_GRAPHS={}+1: {}\n{}", seed, fault_of(smallest, check),
                       text(RandomGraph(smallest).graph));
  }
  return {};
}

std::string difference(std::span<const ir::Literal> actual, std::span<const ir::Literal> expected,
                       Precision precision) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i].shape != expected[i].shape) return fmt::format("output {} has another shape", i);
    const std::string fault = difference(actual[i], expected[i], precision, 1);
    if (!fault.empty()) return fmt::format("output {}: {}", i, fault);
  }
  return {};
}

}  // namespace stoker::testing
