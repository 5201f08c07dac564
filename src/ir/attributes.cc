#include "ir/attributes.h"

#include <algorithm>

#include "base/hash.h"
#include "base/mix.h"

namespace stoker::ir {
namespace {

/// Calls `visit` on each attribute that is neither a record nor a list.
template <class Field>
void for_each_leaf(Field& field, const auto& visit) {
  if constexpr (requires { Field::kName; }) {
    Field::fields(field, [&](std::string_view, auto& inner) { for_each_leaf(inner, visit); });
  } else if constexpr (requires { field.begin(); }) {
    for (auto& item : field) for_each_leaf(item, visit);
  } else {
    visit(field);
  }
}

size_t hash_leaf(const Dim& dim) { return dim.hash(); }

size_t hash_leaf(const Literal& literal) {
  constexpr size_t kSamples = 8;
  constexpr size_t kSampleBytes = 128;
  const std::span<const std::byte> bytes = literal.bytes.span();
  size_t result = static_cast<size_t>(literal.type);
  for (const int64_t extent : literal.shape) result = mix(result, extent);
  const size_t step = std::max(kSampleBytes, bytes.size() / kSamples);
  for (size_t at = 0; at < bytes.size(); at += step) {
    result = mix(result, checksum(bytes.subspan(at, std::min(kSampleBytes, bytes.size() - at))));
  }
  return result;
}

template <class Field>
size_t hash_leaf(const Field& field) {
  return std::hash<Field>()(field);
}

}  // namespace

std::string_view name_of(const Op& op) {
  return std::visit([](const auto& primitive) { return primitive.kName; }, op);
}

bool is_view(const Op& op) {
  return std::holds_alternative<Reshape>(op) || std::holds_alternative<Transpose>(op) ||
         std::holds_alternative<Broadcast>(op) || std::holds_alternative<Slice>(op);
}

bool is_matrix_product(const Conv& op) {
  const std::vector<int64_t> ones(op.spread.size(), 1);
  const Shape none(ones.size());
  return op.groups == 1 && op.window.size == ones && op.window.stride == ones &&
         op.spread == ones && op.window.before == none && op.window.after == none;
}

bool is_control(const Op& op) {
  return std::visit([]<class Primitive>(const Primitive&) { return Control<Primitive>; }, op);
}

std::vector<int> symbols_defined(const Op& op) {
  if (const auto* measure = std::get_if<Measure>(&op)) return {measure->symbol};
  std::vector<int> symbols;
  if (const auto* recall = std::get_if<Recall>(&op)) {
    for (const int axis : recall->open) symbols.push_back(*recall->shape[axis].as_symbol());
  }
  return symbols;
}

size_t hash(const Op& op) {
  size_t result = op.index();
  const auto add = [&](const auto& leaf) { result = mix(result, hash_leaf(leaf)); };
  std::visit([&](const auto& primitive) { for_each_leaf(primitive, add); }, op);
  return result;
}

void for_each_dim(Op& op, const std::function<void(Dim&)>& visit) {
  const auto on_leaf = [&]<class Leaf>(Leaf& leaf) {
    if constexpr (std::is_same_v<Leaf, Dim>) visit(leaf);
  };
  std::visit([&](auto& primitive) { for_each_leaf(primitive, on_leaf); }, op);
}

bool is_static(Op op) {
  bool fixed = true;
  for_each_dim(op, [&](const Dim& dim) { fixed = fixed && dim.is_constant(); });
  return fixed;
}

}  // namespace stoker::ir
