#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/math.h"
#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

constexpr int kThreads = 128;

/// The code's axes in the order of its first store's memory, with as few as may be.
program::Expression in_store_order(const Site& site, program::Expression code) {
  const std::vector<Dim>& strides = code.stores[0].access.index.strides;
  ir::Axes order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{},
                           [&](int axis) { return std::abs(site.typical(strides[axis])); });
  return program::coalesced(program::transposed(std::move(code), order));
}

/// The axis along which the code's first varying load is contiguous, if that isn't the last.
std::optional<int> crossing_axis(const Site& site, const program::Expression& code) {
  for (const program::Term& term : code.terms) {
    const auto* load = term.as<program::Load>();
    if (load == nullptr || load->access.index.strides.back() == 0) continue;
    const std::vector<Dim>& strides = load->access.index.strides;
    const auto axis = static_cast<int>(std::ranges::find(strides, Dim(1)) - strides.begin());
    return axis + 1 < strides.size() && site.typical(code.shape[axis]) >= 8 ? std::optional(axis)
                                                                            : std::nullopt;
  }
  return std::nullopt;
}

/// Whether each lane of a vector would need an access of its own. Then neighbouring threads may do
/// better to take neighbouring elements.
bool splits_vectors(const program::Expression& code, int width) {
  const auto is_split = [&](const program::Access& access) {
    return access.index.strides.back() != 0 &&
           !program::has_aligned_rows(code.shape, access.index, width);
  };
  return std::ranges::any_of(code.stores, is_split, &program::Store::access) ||
         std::ranges::any_of(code.terms, [&](const program::Term& term) {
           const auto* load = term.as<program::Load>();
           return load != nullptr && (is_split(load->access) || !load->lookups.empty());
         });
}

/// The widest vector that suits the code, or at most `narrow` if a wider one would be split.
int width_of(const Site& site, const program::Expression& code, int narrow) {
  int width = natural_width(site, code);
  while (width > 1 && (width / 2 >= site.typical(code.shape.back()) ||
                       (width > narrow && splits_vectors(code, width))))
    width /= 2;
  return width;
}

/// Writes a stage's functor, adds to `blocks`, and returns the call that gives them to it.
std::string write_stage(KernelWriter& writer, const std::string& name, program::Expression code,
                        int width, Dim& blocks) {
  const Site& site = writer.site();
  const int rank = static_cast<int>(code.shape.size());
  const std::optional<int> crossing = crossing_axis(site, code);
  if (crossing) {
    ir::Axes order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + *crossing, order.begin() + *crossing + 1, order.end() - 1);
    code = program::transposed(std::move(code), order);
  }
  const auto row_vectors = static_cast<uint64_t>(ceil_div(site.typical(code.shape.back()), width));
  const auto run = static_cast<int>(
      crossing ? std::min<uint64_t>(std::bit_ceil(row_vectors), width > 1 ? 4 : 8) : 1);
  const Dim row_runs = ir::ceil_div(code.shape.back(), int64_t{width} * run);
  const Dim vectors = ir::product(std::span(code.shape).first(rank - 1)) * row_runs * run;
  const bool is_long = site.typical(vectors) > int64_t{4096} * site.target().multiprocessors;
  const int repeats = !is_long ? 1 : width > 1 ? 4 : 8;
  const int down = crossing ? 1 : 0;
  write_functor(writer, name, {code, {rank - 1 - down, down, 1}, width});
  const Dim own = ir::ceil_div(vectors, int64_t{kThreads} * repeats);
  blocks = blocks + own;
  const std::array arguments = {
      writer.integer(own), writer.integer(vectors), writer.integer(code.shape.back()),
      writer.divisor(crossing ? code.shape[rank - 2] : 1), writer.divisor(row_runs)};
  return fmt::format("\n      .then<{}, {}, {}>({})", name, repeats, run,
                     fmt::join(arguments, ", "));
}

Kernel generate(const Site& site, const std::vector<program::Expression>& codes,
                const std::vector<int>& widths) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  std::string call = "Pointwise<Params>(p)";
  Dim blocks = 0;
  for (size_t i = 0; i < codes.size(); ++i)
    call += write_stage(writer, fmt::format("Out{}", i), codes[i], widths[i], blocks);
  return writer.finish("pointwise.cuh", call, {blocks, kThreads});
}

}  // namespace

void offer_pointwise(const Site& site, Choices& choices) {
  std::vector<program::Expression> codes;
  for (const program::Stage& stage : site.step.stages) {
    if (stage.anchor) return;
    codes.push_back(in_store_order(site, stage.epilogue));
  }
  for (const int narrow : {8, 2, 1}) {
    std::vector<int> widths;
    for (const program::Expression& code : codes) widths.push_back(width_of(site, code, narrow));
    const std::string name = fmt::format("pointwise x{}", fmt::join(widths, ","));
    if (std::ranges::count(choices, name, &Choice::name) > 0) continue;
    choices.push_back(
        {name, narrow == 8 ? 0.0 : 1.0, [=] { return generate(site, codes, widths); }});
  }
}

}  // namespace stoker::cuda
