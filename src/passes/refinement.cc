#include "passes/refinement.h"

namespace stoker::passes {

std::optional<Refinement> refine(const ir::Shape& from, const ir::Shape& to) {
  ir::Shape left = from;
  ir::Shape right = to;
  Refinement result;
  for (int i = 0, j = 0;;) {
    while (i < std::ssize(left) && left[i] == 1) ++i;
    while (j < std::ssize(right) && right[j] == 1) ++j;
    if (i == std::ssize(left) && j == std::ssize(right)) return result;
    if (i == std::ssize(left) || j == std::ssize(right) || left[i] == 0) return std::nullopt;

    const ir::Dim common = left[i].divided_by(right[j]) ? right[j] : left[i];
    const std::optional<ir::Dim> rest = right[j].divided_by(common);
    if (!rest || *rest == 0) return std::nullopt;
    left[i] = *left[i].divided_by(common);
    right[j] = *rest;
    result.shape.push_back(common);
    result.from.push_back(i);
    result.to.push_back(j);
  }
}

}  // namespace stoker::passes
