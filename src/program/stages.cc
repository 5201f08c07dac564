#include "program/stages.h"

#include <algorithm>
#include <map>

namespace stoker::program {
namespace {

using ir::NodeId;

void unite(std::vector<int>& set, const std::vector<int>& more) {
  std::vector<int> both;
  std::ranges::set_union(set, more, std::back_inserter(both));
  set = std::move(both);
}

/// Scalar code, with the regions that it reads and the model's nodes that it stands for.
struct Code {
  Expression expression;
  std::vector<int> regions;
  ir::Origins origins;

  void inherit(const Code& other) {
    unite(regions, other.regions);
    unite(origins, other.origins);
  }
  TermId append(const Code& operand) {
    inherit(operand);
    return expression.append(operand.expression);
  }
};

Code load(const ir::Type& type, const Place& place) {
  Code code{{type.shape, {{type.element, Load{place.access}}}}};
  if (!place.regions.empty()) code.regions = {place.regions.back()};
  return code;
}

/// The term for a Map or a Cast.
Term elementwise(const ir::Node& node, std::vector<TermId> operands) {
  if (const auto* map = node.as<ir::Map>()) {
    return {node.type.element, Apply{map->function, std::move(operands)}};
  }
  return {node.type.element, Convert{operands[0]}};
}

/// Whether an anchor treats all but the last axis of its input as one list of rows.
bool takes_matrix(const ir::Graph& graph, NodeId anchor) {
  const ir::Node& node = graph[anchor];
  if (const auto* conv = node.as<ir::Conv>()) return ir::is_matrix_product(*conv);
  return node.as<ir::MatMul>() != nullptr && graph[node.inputs[1]].type.rank() == 2;
}

/// Whether its rows are all the same distance apart.
bool is_matrix(const Expression& code) {
  const std::span<const Dim> shape = code.shape;
  return reshaped(code, {ir::product(shape.first(shape.size() - 1)), shape.back()}).has_value();
}

class StageWriter {
 public:
  StageWriter(const ir::Graph& graph, const FusionRules& rules, const std::vector<NodeId>& owners,
              const Placement& placement, std::vector<Needs>& needs)
      : graph_(graph),
        rules_(rules),
        owners_(owners),
        placement_(placement),
        needs_(needs),
        values_(graph.size()),
        terms_(graph.size()) {}

  std::optional<std::vector<Step>> run() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (owners_[id] == id) {
        begin_anchor(id);
      } else if (owners_[id] >= 0) {
        extend_epilogue(id);
      } else if (!placement_.nodes[id].writes.empty()) {
        begin_pointwise(id);
      }
    }
    if (failed_) return std::nullopt;
    return finish();
  }

 private:
  struct Draft {
    Stage stage;
    Code epilogue;
    std::vector<int> written;
  };

  /// Asks for another attempt, and gives a stand-in so that this one finds its other faults too.
  Code retry(NodeId id, bool Needs::* need) {
    needs_[id].*need = true;
    failed_ = true;
    return stand_in(id);
  }

  Code stand_in(NodeId id) const {
    return load(graph_[id].type, {{0, {0, std::vector<Dim>(graph_[id].type.rank())}}});
  }

  /// A node's value as its users get it.
  const Code& value(NodeId id) {
    if (values_[id]) return *values_[id];
    const ir::Node& node = graph_[id];
    const auto* constant = node.as<ir::Constant>();
    if (constant != nullptr && constant->value.count() == 1) {
      const ir::Literal scalar{constant->value.type, {}, constant->value.bytes};
      return values_[id].emplace(Code{{node.type.shape, {{node.type.element, Immediate{scalar}}}}});
    }
    const std::optional<Place>& home = placement_.nodes[id].home;
    Code code = home ? load(node.type, *home) : compute(id);
    return values_[id].emplace(std::move(code));
  }

  /// A node's value from its operands'.
  Code compute(NodeId id) {
    const ir::Node& node = graph_[id];
    Code code{{node.type.shape}, {}, node.origins};
    if (node.as<ir::Iota>() != nullptr) {
      code.expression.add({DataType::int64, Position{Affine::dense(node.type.shape)}});
    } else if (const auto* dim = node.as<ir::DimValue>()) {
      code.expression.add({DataType::int64, Position{{dim->value, {}}}});
    } else if (node.as<ir::Gather>() != nullptr) {
      return gather(id, std::move(code));
    } else if (ir::is_view(node.op)) {
      std::optional<Code> viewed = view(node, value(node.inputs[0]));
      return viewed ? std::move(*viewed) : retry(id, &Needs::memory);
    } else {
      std::vector<TermId> operands;
      for (const NodeId input : node.inputs) operands.push_back(code.append(value(input)));
      code.expression.terms.push_back(elementwise(node, std::move(operands)));
    }
    return code;
  }

  static std::optional<Code> view(const ir::Node& node, Code code) {
    for (Affine* index : code.expression.indices()) {
      std::optional<Affine> moved = apply_view(node.op, code.expression.shape, *index);
      if (!moved) return std::nullopt;
      *index = std::move(*moved);
    }
    code.expression.shape = node.type.shape;
    return code;
  }

  /// The data's code, with each load's step along the gathered axis turned into a lookup.
  Code gather(NodeId id, Code code) {
    const ir::Node& node = graph_[id];
    const int axis = node.as<ir::Gather>()->axis;
    Code data = value(node.inputs[0]);
    Code indices = value(node.inputs[1]);
    const size_t index_rank = indices.expression.shape.size();
    for (Affine* index : indices.expression.indices()) {
      index->strides.insert(index->strides.begin(), axis, 0);
      index->strides.resize(node.type.rank());
    }
    const TermId chosen = code.append(indices);
    code.inherit(data);

    std::vector<TermId> ids;
    for (Term& term : data.expression.terms) {
      term.for_each_operand([&](TermId& operand) { operand = ids[operand]; });
      const auto take_stride = [&](Affine& index) {
        Dim stride = index.strides[axis];
        index.strides.insert(index.strides.erase(index.strides.begin() + axis), index_rank, 0);
        return stride;
      };
      if (auto* load = std::get_if<Load>(&term.value)) {
        const Dim stride = take_stride(load->access.index);
        const Dim& extent = data.expression.shape[axis];
        if (stride != 0 || extent == 1) load->lookups.push_back({chosen, stride, extent});
      } else if (auto* position = std::get_if<Position>(&term.value)) {
        if (take_stride(position->index) != 0) {
          retry(node.inputs[0], &Needs::memory);
          return stand_in(id);
        }
      }
      ids.push_back(static_cast<TermId>(code.expression.terms.size()));
      code.expression.terms.push_back(std::move(term));
    }
    return code;
  }

  /// A value as a bare load. `stuck` names the Reshape that prevents it, if one does.
  std::optional<Code> address(NodeId id, NodeId& stuck) {
    const ir::Node& node = graph_[id];
    if (const std::optional<Place>& home = placement_.nodes[id].home) return load(node.type, *home);
    std::optional<Code> operand = address(node.inputs[0], stuck);
    if (!operand) return std::nullopt;
    if (node.as<ir::Cast>() != nullptr) {
      operand->expression.terms[0].type = node.type.element;
      return operand;
    }
    stuck = id;
    return view(node, *operand);
  }

  Code operand_of(NodeId anchor, int operand) {
    const NodeId id = graph_[anchor].inputs[operand];
    if (rules_.computes_operand(graph_, anchor, operand)) return value(id);
    const bool wants_rows = needs_rows(graph_, rules_, anchor, operand);
    const ir::Type& type = graph_[id].type;
    if (wants_rows && placement_.nodes[id].rows) return load(type, *placement_.nodes[id].rows);

    NodeId stuck = id;
    std::optional<Code> code = address(id, stuck);
    if (!wants_rows) return code ? std::move(*code) : retry(stuck, &Needs::memory);
    if (code) {
      const Access& access = *code->expression.plain();
      const DataType stored = placement_.buffers[access.buffer].type;
      const auto elements = static_cast<int64_t>(rules_.row_alignment / size_of(stored));
      if ((stored != DataType::float32 || stored == rules_.activation_type) &&
          has_aligned_rows(type.shape, access.index, elements) &&
          (!takes_matrix(graph_, anchor) || is_matrix(code->expression))) {
        return std::move(*code);
      }
    }
    return retry(id, &Needs::rows);
  }

  void store(Draft& draft, NodeId id, TermId term) {
    for (const Place& place : placement_.nodes[id].writes) {
      draft.epilogue.expression.stores.push_back({term, place.access});
      unite(draft.written, place.regions);
    }
  }

  void begin_anchor(NodeId id) {
    const ir::Node& node = graph_[id];
    Draft& draft = drafts_[id];
    draft.stage.anchor = node.op;
    draft.stage.has_wide_operands = has_wide_operands(graph_, rules_, id);
    draft.epilogue = {{node.type.shape, {{node.type.element, Anchored{}}}}, {}, node.origins};
    for (int operand = 0; operand < node.inputs.size(); ++operand) {
      Code code = operand_of(id, operand);
      draft.epilogue.inherit(code);
      draft.stage.operands.push_back(std::move(code.expression));
    }
    store(draft, id, 0);
  }

  void extend_epilogue(NodeId id) {
    const ir::Node& node = graph_[id];
    Draft& draft = drafts_[owners_[id]];
    std::vector<TermId> operands;
    for (const NodeId input : node.inputs) {
      operands.push_back(owners_[input] == owners_[id] ? terms_[input]
                                                       : draft.epilogue.append(value(input)));
    }
    terms_[id] = draft.epilogue.expression.add(elementwise(node, std::move(operands)));
    unite(draft.epilogue.origins, node.origins);
    store(draft, id, terms_[id]);
  }

  void begin_pointwise(NodeId id) {
    const ir::Node& node = graph_[id];
    // These are in their home without this stage, which copies them from there.
    const bool copies = node.as<ir::Input>() != nullptr || node.as<ir::Constant>() != nullptr ||
                        node.as<ir::Reshape>() != nullptr;
    Draft& draft = drafts_[id];
    draft.epilogue = copies ? value(id) : compute(id);
    unite(draft.epilogue.origins, node.origins);
    store(draft, id, static_cast<TermId>(draft.epilogue.expression.terms.size() - 1));
  }

  std::vector<Step> finish() {
    std::vector<std::vector<int>> writers(placement_.regions);
    int count = 0;
    for (const auto& [id, draft] : drafts_) {
      for (const int region : draft.written) writers[region].push_back(count);
      ++count;
    }
    std::vector<Step> steps;
    for (auto& [id, draft] : drafts_) {
      Step& step = steps.emplace_back();
      for (const int region : draft.epilogue.regions) unite(step.after, writers[region]);
      step.origins = std::move(draft.epilogue.origins);
      draft.stage.epilogue = std::move(draft.epilogue.expression);
      step.stages.push_back(std::move(draft.stage));
    }
    return steps;
  }

  const ir::Graph& graph_;
  const FusionRules& rules_;
  const std::vector<NodeId>& owners_;
  const Placement& placement_;
  std::vector<Needs>& needs_;
  std::vector<std::optional<Code>> values_;
  /// Each owned node's term in its owner's epilogue.
  std::vector<TermId> terms_;
  std::map<NodeId, Draft> drafts_;
  bool failed_ = false;
};

}  // namespace

std::optional<std::vector<Step>> write_stages(const ir::Graph& graph, const FusionRules& rules,
                                              const std::vector<NodeId>& owners,
                                              const Placement& placement,
                                              std::vector<Needs>& needs) {
  return StageWriter(graph, rules, owners, placement, needs).run();
}

}  // namespace stoker::program
