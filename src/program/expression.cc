#include "program/expression.h"

#include <algorithm>

#include "base/overloaded.h"

namespace stoker::program {
namespace {

/// Gives axes of extent 1 the stride 0, so that equal accesses compare equal.
Affine canonical(const Shape& shape, Affine index) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) index.strides[axis] = 0;
  }
  return index;
}

std::vector<Dim> permuted(const std::vector<Dim>& dims, const ir::Axes& order) {
  std::vector<Dim> result;
  for (const int axis : order) result.push_back(dims[axis]);
  return result;
}

std::optional<Affine> reshape(const Shape& from, const Affine& index, const Shape& to) {
  Affine result{index.offset, std::vector<Dim>(to.size())};
  if (ir::product(from) == 0) return result;

  // Runs of axes that are one evenly strided axis in memory, innermost first.
  struct Run {
    Dim extent, stride;
  };
  std::vector<Run> runs;
  for (size_t axis = from.size(); axis-- > 0;) {
    if (from[axis] == 1) continue;
    if (!runs.empty() && index.strides[axis] == runs.back().stride * runs.back().extent) {
      runs.back().extent = runs.back().extent * from[axis];
    } else {
      runs.push_back({from[axis], index.strides[axis]});
    }
  }

  auto run = runs.begin();
  for (size_t axis = to.size(); axis-- > 0 && run != runs.end();) {
    if (to[axis] == 1) continue;
    result.strides[axis] = run->stride;
    run->stride = run->stride * to[axis];
    if (run + 1 == runs.end()) continue;  // The outermost run takes whatever is left.
    const std::optional<Dim> rest = run->extent.divided_by(to[axis]);
    if (!rest) return std::nullopt;
    run->extent = *rest;
    if (*rest == 1) ++run;
  }
  if (run != runs.end() && run + 1 != runs.end()) return std::nullopt;
  return result;
}

template <class Index, class Self>
std::vector<Index*> indices_of(Self& expression) {
  std::vector<Index*> found;
  for (auto& term : expression.terms) {
    if (auto* load = std::get_if<Load>(&term.value)) found.push_back(&load->access.index);
    if (auto* position = std::get_if<Position>(&term.value)) found.push_back(&position->index);
  }
  for (auto& store : expression.stores) found.push_back(&store.access.index);
  return found;
}

}  // namespace

Affine Affine::dense(const Shape& shape) {
  Affine index{0, std::vector<Dim>(shape.size())};
  Dim stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    index.strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return canonical(shape, std::move(index));
}

void Term::for_each_operand(const std::function<void(TermId&)>& visit) {
  std::visit(Overloaded{[&](Load& load) {
                          for (Load::Lookup& lookup : load.lookups) visit(lookup.index);
                        },
                        [&](Apply& apply) { std::ranges::for_each(apply.operands, visit); },
                        [&](Convert& convert) { visit(convert.operand); }, [](auto&) {}},
             value);
}

const Access* Expression::plain() const {
  const Load* load = terms.size() == 1 ? terms[0].as<Load>() : nullptr;
  return load != nullptr ? &load->access : nullptr;
}

TermId Expression::add(Term term) {
  const auto id = static_cast<TermId>(std::ranges::find(terms, term) - terms.begin());
  if (id == terms.size()) terms.push_back(std::move(term));
  return id;
}

TermId Expression::append(const Expression& operand) {
  std::vector<TermId> ids;
  for (Term term : operand.terms) {
    term.for_each_operand([&](TermId& id) { id = ids[id]; });
    ids.push_back(add(std::move(term)));
  }
  return ids.back();
}

std::vector<Affine*> Expression::indices() { return indices_of<Affine>(*this); }
std::vector<const Affine*> Expression::indices() const { return indices_of<const Affine>(*this); }

bool has_aligned_rows(const Shape& shape, const Affine& index, int64_t elements) {
  if (shape.empty() || (shape.back() != 1 && index.strides.back() != 1)) return false;
  return index.offset.is_multiple_of(elements) &&
         std::all_of(index.strides.begin(), index.strides.end() - 1,
                     [&](const Dim& stride) { return stride.is_multiple_of(elements); });
}

std::optional<Affine> apply_view(const ir::Op& view, const Shape& shape, const Affine& index) {
  if (const auto* op = std::get_if<ir::Reshape>(&view)) return reshape(shape, index, op->shape);
  Affine result = canonical(shape, index);
  if (const auto* op = std::get_if<ir::Transpose>(&view)) {
    result.strides = permuted(result.strides, op->order);
  } else if (const auto* op = std::get_if<ir::Slice>(&view)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      result.offset = result.offset + op->starts[axis] * result.strides[axis];
      result.strides[axis] = result.strides[axis] * op->steps[axis];
    }
    return canonical(op->shape, std::move(result));
  }
  return result;
}

std::optional<Expression> reshaped(Expression expression, const Shape& shape) {
  for (Affine* index : expression.indices()) {
    std::optional<Affine> moved = reshape(expression.shape, *index, shape);
    if (!moved) return std::nullopt;
    *index = std::move(*moved);
  }
  expression.shape = shape;
  return expression;
}

Expression coalesced(Expression expression) {
  std::vector<int> runs = {static_cast<int>(expression.shape.size())};
  return coalesced(std::move(expression), runs);
}

Expression coalesced(Expression expression, std::vector<int>& runs) {
  const std::vector<Affine*> indices = expression.indices();
  Shape shape;
  std::vector<std::vector<Dim>> strides(indices.size());
  size_t axis = 0;
  for (int& length : runs) {
    const size_t start = shape.size();
    for (const size_t end = axis + length; axis < end; ++axis) {
      const Dim& extent = expression.shape[axis];
      if (extent == 1) continue;
      bool joins = shape.size() > start;
      for (size_t i = 0; joins && i < indices.size(); ++i) {
        joins = strides[i].back() == indices[i]->strides[axis] * extent;
      }
      if (!joins) shape.emplace_back(1);
      shape.back() = shape.back() * extent;
      for (size_t i = 0; i < indices.size(); ++i) {
        strides[i].resize(shape.size());
        strides[i].back() = indices[i]->strides[axis];
      }
    }
    if (shape.size() == start) shape.emplace_back(1);
    for (std::vector<Dim>& list : strides) list.resize(shape.size());
    length = static_cast<int>(shape.size() - start);
  }
  for (size_t i = 0; i < indices.size(); ++i) indices[i]->strides = std::move(strides[i]);
  expression.shape = std::move(shape);
  return expression;
}

Expression substituted(const Expression& expression, TermId term, const Expression& operand) {
  Expression result{expression.shape, {}, expression.stores};
  std::vector<TermId> ids;
  for (Term old : expression.terms) {
    old.for_each_operand([&](TermId& id) { id = ids[id]; });
    ids.push_back(ids.size() == term ? result.append(operand) : result.add(std::move(old)));
  }
  for (Store& store : result.stores) store.term = ids[store.term];
  return result;
}

Expression transposed(Expression expression, const ir::Axes& order) {
  for (Affine* index : expression.indices()) index->strides = permuted(index->strides, order);
  expression.shape = permuted(expression.shape, order);
  return expression;
}

}  // namespace stoker::program
