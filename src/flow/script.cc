#include "flow/script.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "ir/attributes.h"

namespace stoker::flow {
namespace {

using ir::NodeId;
using Nodes = std::set<NodeId>;

/// Walks the graph in order, and computes a plain node only when something waits for it.
class Writer {
 public:
  explicit Writer(const ir::Graph& graph)
      : graph_(graph), needs_data_(graph.size()), home_(graph.size(), kNowhere) {
    script_.is_late.resize(graph.symbols.size());
    blocks_.push_back({.conditions = graph.conditions});
  }

  Script write() && {
    for (NodeId id = 0; id < graph_.size(); ++id) visit(id);
    if (blocks_.size() != 1) fail("a block never ends");
    for (const ir::Port& output : graph_.outputs) script_.results.push_back(holder_of(output.node));
    for (const NodeId result : script_.results) {
      if (result < barrier_) demand(result);
    }
    settle();
    for (const NodeId result : script_.results) demand(result);
    settle();
    for (size_t i = 0; i < drafts_.size(); ++i) spell_out(drafts_[i], script_.pieces[i]);
    return std::move(script_);
  }

 private:
  /// A node's home is the piece that computes it, or one of these.
  static constexpr int kNowhere = -1, kGiven = -2;

  struct Block {
    int start = -1;
    std::vector<int> breaks;
    /// The plain nodes that were met in it, and those that have a home only until it ends.
    std::vector<NodeId> met, housed;
    std::vector<ir::Condition> conditions;
    ir::Shape counts;
  };

  /// A piece's nodes, and those of them that are read after it.
  struct Draft {
    Nodes nodes, outputs;
  };

  void visit(NodeId id) {
    const ir::Node& node = graph_[id];
    const bool is_given = node.as<ir::Input>() != nullptr || node.as<ir::Recall>() != nullptr;
    needs_data_[id] = is_given || std::ranges::any_of(node.inputs, [&](NodeId operand) {
                        return needs_data_[operand];
                      });
    if (is_given) house(id, kGiven);
    for (const int symbol : ir::symbols_defined(node.op)) script_.is_late[symbol] = true;

    if (!ir::is_control(node.op)) {
      if (needs_data_[id]) blocks_.back().met.push_back(id);
    } else if (node.as<ir::Measure>() && !needs_data_[id]) {
      work_out(id);
    } else if (node.as<ir::Measure>() || node.as<ir::Assign>() || node.as<ir::Require>()) {
      postpone(id);
    } else {
      steer(id);
    }
  }

  /// Reshaping the start of a vector takes no piece.
  NodeId holder_of(NodeId output) const {
    if (graph_[output].as<ir::Reshape>() == nullptr) return output;
    const ir::Node& operand = graph_[graph_[output].inputs[0]];
    const auto* slice = operand.as<ir::Slice>();
    const bool is_start = slice != nullptr && slice->starts == ir::Shape{0} && slice->steps[0] == 1;
    return is_start ? operand.inputs[0] : output;
  }

  void house(NodeId id, int home) {
    home_[id] = home;
    blocks_.back().housed.push_back(id);
  }

  /// What must be added to the open piece for it to compute `target`. Nodes that need no data are
  /// cheap, so each piece has its own.
  Nodes missing_for(NodeId target, const Nodes& present) const {
    Nodes missing;
    for (std::vector<NodeId> pending{target}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if ((home_[id] != kNowhere && needs_data_[id]) || present.contains(id)) continue;
      if (!missing.insert(id).second) continue;
      if (ir::is_control(graph_[id].op)) fail("node {} has no value where it is read", id);
      pending.insert(pending.end(), graph_[id].inputs.begin(), graph_[id].inputs.end());
    }
    return missing;
  }

  /// Has `id` computed by the open piece, unless an earlier one has.
  void include(NodeId id) { open_.nodes.merge(missing_for(id, open_.nodes)); }

  /// The same, and has it kept.
  void demand(NodeId id) {
    include(id);
    if (open_.nodes.contains(id)) {
      open_.outputs.insert(id);
    } else if (home_[id] >= 0) {
      drafts_[home_[id]].outputs.insert(id);
    }
  }

  /// Whether a node is right whatever the symbols are, and so needs no condition to be checked.
  bool is_fixed(NodeId id) const {
    const auto has_fixed_shape = [&](NodeId node) {
      return ir::is_static(graph_[node].type.shape);
    };
    return ir::is_static(graph_[id].op) && has_fixed_shape(id) &&
           std::ranges::all_of(graph_[id].inputs, has_fixed_shape);
  }

  /// Queues a control node behind the open piece, so that one piece and one wait serve several.
  void postpone(NodeId id) {
    for (const NodeId operand : graph_[id].inputs) {
      const auto must_wait = [&](NodeId node) { return node > barrier_ && !is_fixed(node); };
      if (std::ranges::any_of(missing_for(operand, open_.nodes), must_wait)) settle();
      demand(operand);
    }
    if (graph_[id].as<ir::Measure>()) barrier_ = std::min(barrier_, id);
    if (graph_[id].as<ir::Require>() && barrier_ > id) return emit(id);
    postponed_.push_back(id);
  }

  void work_out(NodeId measure) {
    if (barrier_ < measure) settle();
    const NodeId operand = graph_[measure].inputs[0];
    add_piece({missing_for(operand, {}), {operand}}, Instruction::Kind::work_out);
    emit(measure);
  }

  /// Closes the open piece, and emits what waited for it.
  void settle() {
    if (!open_.nodes.empty()) {
      for (const NodeId id : open_.nodes) house(id, static_cast<int>(drafts_.size()));
      add_piece(std::exchange(open_, {}), Instruction::Kind::run);
    }
    for (const NodeId id : std::exchange(postponed_, {})) emit(id);
    barrier_ = graph_.size();
  }

  void add_piece(Draft draft, Instruction::Kind kind) {
    Piece piece{.mentions = std::vector<bool>(graph_.symbols.size())};
    piece.graph.conditions = blocks_.back().conditions;
    for (const ir::Dim& count : blocks_.back().counts) mention(count, piece);
    Nodes inputs;
    for (const NodeId id : draft.nodes) {
      for (const NodeId operand : graph_[id].inputs) {
        if (!draft.nodes.contains(operand)) inputs.insert(operand);
      }
    }
    for (const NodeId input : inputs) {
      if (home_[input] >= 0) drafts_[home_[input]].outputs.insert(input);
    }
    piece.inputs.assign(inputs.begin(), inputs.end());
    script_.instructions.push_back({kind, static_cast<int>(drafts_.size())});
    script_.pieces.push_back(std::move(piece));
    drafts_.push_back(std::move(draft));
  }

  void emit(NodeId control) {
    script_.instructions.push_back({Instruction::Kind::control, control});
    if (const auto* require = graph_[control].as<ir::Require>()) {
      blocks_.back().conditions.push_back(condition_of(*require));
    }
  }

  /// A Repeat, Break, End or Recall.
  void steer(NodeId id) {
    const ir::Node& node = graph_[id];
    if (node.as<ir::Repeat>()) {
      // Left for later, these would be computed on each trip, or once more after the block.
      for (const NodeId met : std::exchange(blocks_.back().met, {})) {
        if (met > barrier_ && !is_fixed(met)) settle();
        include(met);
      }
    }
    settle();
    const int place = static_cast<int>(script_.instructions.size());
    emit(id);
    if (const auto* repeat = node.as<ir::Repeat>()) return begin_block(place, repeat->times);
    if (node.as<ir::Recall>()) return;
    if (blocks_.size() == 1) fail("node {} is outside any block", id);
    if (node.as<ir::Break>()) return blocks_.back().breaks.push_back(place);
    end_block(place);
  }

  void begin_block(int place, const ir::Dim& times) {
    Block block{
        .start = place, .conditions = blocks_.back().conditions, .counts = blocks_.back().counts};
    block.conditions.push_back({ir::Condition::Kind::at_most, 1, times, "its block must run"});
    block.counts.push_back(times);
    blocks_.push_back(std::move(block));
  }

  void end_block(int place) {
    const Block& block = blocks_.back();
    script_.instructions[place].partner = block.start;
    script_.instructions[block.start].partner = place;
    for (const int exit : block.breaks) script_.instructions[exit].partner = place;
    for (const NodeId id : block.housed) home_[id] = kNowhere;
    blocks_.pop_back();
  }

  static void mention(const ir::Dim& dim, Piece& piece) {
    for (const int symbol : dim.symbols()) piece.mentions[symbol] = true;
  }

  void spell_out(const Draft& draft, Piece& piece) const {
    ir::Graph& graph = piece.graph;
    graph.symbols = graph_.symbols;
    graph.origins = graph_.origins;
    std::map<NodeId, NodeId> local;
    for (const NodeId id : piece.inputs) {
      const ir::Type& type = graph_[id].type;
      local[id] =
          graph.add(ir::Input{static_cast<int>(local.size()), type.element, type.shape}, {});
      graph.inputs.push_back({fmt::format("%{}", id), local[id]});
    }
    for (const NodeId id : draft.nodes) {
      local[id] = graph.size();
      graph.nodes.push_back(graph_[id]);
      for (NodeId& operand : graph.nodes.back().inputs) operand = local.at(operand);
    }
    piece.outputs.assign(draft.outputs.begin(), draft.outputs.end());
    for (const NodeId id : piece.outputs)
      graph.outputs.push_back({fmt::format("%{}", id), local[id]});
    for (ir::Node& node : graph.nodes) {
      ir::for_each_dim(node.op, [&](const ir::Dim& dim) { mention(dim, piece); });
    }
    const auto is_foreign = [&](int symbol) {
      return script_.is_late[symbol] && !piece.mentions[symbol];
    };
    std::erase_if(graph.conditions, [&](const ir::Condition& condition) {
      return std::ranges::any_of(condition.left.symbols(), is_foreign) ||
             std::ranges::any_of(condition.right.symbols(), is_foreign);
    });
  }

  const ir::Graph& graph_;
  Script script_;
  std::vector<bool> needs_data_;
  std::vector<int> home_;
  std::vector<Block> blocks_;
  std::vector<Draft> drafts_;
  Draft open_;
  std::vector<NodeId> postponed_;
  /// The first postponed Measure. Nodes after it may rely on its symbol, or on conditions about it.
  NodeId barrier_ = graph_.size();
};

}  // namespace

Script write_script(const ir::Graph& graph) { return Writer(graph).write(); }

ir::Condition condition_of(const ir::Require& require) {
  using enum ir::Condition::Kind;
  return {require.exactly ? equal : at_most, require.left, require.right, require.reason};
}

std::vector<int64_t> early_extents(const Script& script, const ir::Shape& shape,
                                   const ir::Sizes& sizes) {
  std::vector<int64_t> extents;
  for (const ir::Dim& dim : shape) {
    const bool is_late =
        std::ranges::any_of(dim.symbols(), [&](int s) { return script.is_late[s]; });
    extents.push_back(is_late ? -1 : dim.evaluate(sizes));
  }
  return extents;
}

}  // namespace stoker::flow
