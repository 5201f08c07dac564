#pragma once

#include <optional>
#include <unordered_map>

#include "ir/graph.h"

namespace stoker::ir {

/// A graph's conditions, without those that follow from the others in one step.
class Conditions {
 public:
  /// Throws if the condition is provably false.
  void add(Condition condition, std::span<const std::string> symbols);
  /// The same for one that is checked elsewhere, and so isn't listed. False if it already follows.
  bool learn(const Condition& condition, std::span<const std::string> symbols);
  bool prove_at_most(const Dim& left, const Dim& right) const;
  const std::vector<Condition>& list() const { return list_; }

  /// A value for each of `count` symbols, if some must equal another or a constant.
  std::optional<std::vector<Dim>> unify(int count) const;

 private:
  struct Hash {
    size_t operator()(const Dim& dim) const { return dim.hash(); }
  };
  bool prove_non_negative(const Dim& dim) const;
  void learn_non_negative(const Dim& dim);

  std::vector<Condition> list_;
  /// The least value of each expression that has no constant term.
  std::unordered_map<Dim, int64_t, Hash> lower_bounds_;
};

}  // namespace stoker::ir
