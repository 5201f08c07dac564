#include "import/einsum.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "import/sizes.h"

namespace stoker::import {
namespace {

/// A character for each axis. Those of an ellipsis are ..., 3, 2, 1, which are no letters.
using Labels = std::string;

struct Labelled {
  Value value;
  Labels labels;

  bool has(char label) const { return labels.find(label) != Labels::npos; }
  int axis(char label) const { return static_cast<int>(labels.find(label)); }
};

template <class Predicate>
Labels filtered(Labels labels, Predicate keeps) {
  std::erase_if(labels, [&](char label) { return !keeps(label); });
  return labels;
}

Labels parse_term(std::string_view term, int ellipsis_rank) {
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term.substr(i).starts_with("...") && term.find("...") == i) {
      for (int label = ellipsis_rank; label > 0; --label) labels += static_cast<char>(label);
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(term[i])) != 0) {
      labels += term[i];
    } else {
      fail("the equation's term '{}' may hold only letters and one ellipsis", term);
    }
  }
  return labels;
}

Value arranged(const Labelled& x, const Labels& order) {
  Axes axes;
  for (const char label : order) axes.push_back(x.axis(label));
  return transpose(x.value, axes);
}

/// Takes the diagonal of each pair of axes that share a label.
Labelled without_repeats(Labelled x) {
  for (int axis = x.value.rank() - 1; axis > 0; --axis) {
    const int first = x.axis(x.labels[axis]);
    if (first == axis) continue;
    const Dim extent = x.value.dim(first);
    require_equal(x.value, extent, x.value.dim(axis), "axes with one label must be as long");
    const Value square = merge(move_axis(x.value, axis, first + 1), first, first + 2);
    x.value = gather(square, iota(square.builder(), extent) * (extent + 1), first);
    x.labels.erase(axis, 1);
  }
  return x;
}

/// Sums over the axes whose labels are not among `needed`.
Labelled keeping(Labelled x, const Labels& needed) {
  for (int axis = x.value.rank() - 1; axis >= 0; --axis) {
    if (needed.find(x.labels[axis]) != Labels::npos) continue;
    x.value = squeeze(sum(x.value, {axis}), axis);
    x.labels.erase(axis, 1);
  }
  return x;
}

Labelled contract(Labelled a, Labelled b, const Labels& needed) {
  a = keeping(a, b.labels + needed);
  b = keeping(b, a.labels + needed);
  // An axis that broadcasts can't be the inner one of a product, so it is summed afterwards.
  const auto is_inner = [&](char label) {
    return b.has(label) && needed.find(label) == Labels::npos &&
           (a.value.dim(a.axis(label)) == 1) == (b.value.dim(b.axis(label)) == 1);
  };
  const Labels inner = filtered(a.labels, is_inner);
  const Labels batch = filtered(a.labels, [&](char c) { return b.has(c) && !is_inner(c); });
  const Labels rows = filtered(a.labels, [&](char c) { return !b.has(c); });
  const Labels columns = filtered(b.labels, [&](char c) { return !a.has(c); });

  const Value left = arranged(a, batch + rows + inner),
              right = arranged(b, batch + inner + columns);
  const int start = static_cast<int>(batch.size());
  const int left_split = start + static_cast<int>(rows.size());
  const int right_split = start + static_cast<int>(inner.size());
  const auto as_matrices = [&](Value x, int split) {
    return merge(merge(x, split, x.rank()), start, split);
  };
  const Value m = as_matrices(left, left_split), n = as_matrices(right, right_split);
  const Shape outer =
      joined(extents(left, start, left_split), extents(right, right_split, right.rank()));
  return {regroup(inner.empty() ? m * n : cast(matmul(m, n), m.element()), start, start + 2, outer),
          batch + rows + columns};
}

std::vector<Labelled> label_operands(std::string_view terms, const Values& operands) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(operands)) {
    fail("the equation needs a term for each of the {} inputs", operands.size());
  }
  std::vector<Labelled> result;
  for (const Value operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Labels labels = parse_term(term, operand.rank() + 3 - static_cast<int>(term.size()));
    if (labels.size() != operand.rank()) fail("term '{}' is for {} axes", term, operand.rank());
    result.push_back({operand, labels});
  }
  return result;
}

/// What follows the arrow or, with none, the ellipsis and then the letters that are used once.
Labels result_labels(std::optional<std::string_view> term, const Labels& used) {
  int ellipsis_rank = 0;
  while (used.find(static_cast<char>(ellipsis_rank + 1)) != Labels::npos) ++ellipsis_rank;
  Labels once =
      filtered(used, [&](char c) { return c >= 'A' && std::ranges::count(used, c) == 1; });
  std::ranges::sort(once);
  const Labels labels = parse_term(term ? std::string(*term) : "..." + once, ellipsis_rank);
  for (const char label : labels) {
    if (used.find(label) == Labels::npos || std::ranges::count(labels, label) > 1) {
      fail("the result's label '{}' is repeated or in no input", label);
    }
  }
  return labels;
}

}  // namespace

Value einsum(std::string_view equation, const Values& operands) {
  const std::string text = filtered(std::string(equation), [](char c) { return c != ' '; });
  const size_t arrow = text.find("->");
  const std::vector<Labelled> terms =
      label_operands(std::string_view(text).substr(0, arrow), operands);
  const auto labels_from = [&](size_t first) {
    Labels labels;
    for (size_t i = first; i < terms.size(); ++i) labels += terms[i].labels;
    return labels;
  };
  std::optional<std::string_view> result_term;
  if (arrow != std::string::npos) result_term = std::string_view(text).substr(arrow + 2);
  const Labels wanted = result_labels(result_term, labels_from(0));

  Labelled result = without_repeats(terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    result = contract(result, without_repeats(terms[i]), wanted + labels_from(i + 1));
  }
  return arranged(keeping(result, wanted), wanted);
}

}  // namespace stoker::import
