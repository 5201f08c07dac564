// The merged step's product has both halves' columns in alternating runs, so that a lane gets some
// of each. A last stage without an anchor loads those from an internal buffer, at offsets 0 and
// `kGatedWidth`, and does all the elementwise work.

#include <algorithm>
#include <array>
#include <cstring>

#include "cuda/families/product.h"
#include "cuda/merges/merges.h"

namespace stoker::cuda {
namespace {

using program::Buffer;
using program::BufferId;
using program::Expression;
using program::Step;
using program::TermId;

/// Some columns of a product, and what its epilogue makes of them, as the last term.
struct Half {
  Weights weights;
  Expression code;
};

/// The step's product, if it is of floats by a matrix and only a norm's moments come before it.
std::optional<WeightedProduct> product_of(const Editor& editor, const Step& step) {
  const bool has_moments = step.stages.size() == 2 && step.stages[0].as<ir::Reduce>() != nullptr;
  if (step.stages.size() != 1 && !has_moments) return std::nullopt;
  auto product = WeightedProduct::of(editor.site(step), step.stages.back());
  const bool suits = product && product->conv == nullptr && is_float(product->arithmetic.element);
  return suits ? product : std::nullopt;
}

/// The terms of the reader's epilogue that load a product's only result, if nothing else does.
std::vector<TermId> private_loads(const Editor& editor, const Step& producer, const Step& reader) {
  const Expression& given = producer.stages.back().epilogue;
  if (given.stores.size() != 1 || given.stores[0].term + 1 != given.terms.size()) return {};
  const BufferId buffer = given.stores[0].access.buffer;
  if (editor.site(producer).buffer(given.stores[0].access).kind != Buffer::Kind::scratch ||
      editor.readers(buffer).size() != 1) {
    return {};
  }
  std::vector<TermId> loads;
  const Expression& code = reader.stages.back().epilogue;
  for (TermId id = 0; id < code.terms.size(); ++id) {
    const auto* load = code.terms[id].as<program::Load>();
    if (load == nullptr || load->access.buffer != buffer) continue;
    if (!load->lookups.empty()) return {};
    loads.push_back(id);
  }
  return loads;
}

Half half_of(const WeightedProduct& product, int64_t first, int64_t count) {
  Half half{product.weights, product.stage->epilogue};
  half.weights.offset += first * half.weights.strides[0];
  half.weights.shape[0] = count;
  half.code.shape.back() = count;
  for (program::Affine* index : half.code.indices())
    index->offset = index->offset + index->strides.back() * first;
  return half;
}

Expression interleaved_weights(Editor& editor, const program::Stage& stage, const Half& first,
                               const Half& second) {
  const std::array<Bytes, 2> halves = {first.weights.dense(), second.weights.dense()};
  const int64_t columns = 2 * first.weights.shape[0];
  const size_t size = 2 * halves[0].size;
  const size_t run = size / columns * kGatedWidth;
  const std::shared_ptr<std::byte> bytes = allocate_bytes(size);
  for (size_t i = 0; i * run < size; ++i)
    std::memcpy(bytes.get() + i * run, halves[i % 2].data.get() + i / 2 * run, run);

  const DataType stored = first.weights.source.type;
  const auto count = static_cast<int64_t>(size / size_of(stored));
  const BufferId buffer = editor.add_buffer({.kind = Buffer::Kind::constant,
                                             .type = stored,
                                             .count = count,
                                             .value = {stored, {count}, {bytes, size}}});
  std::vector<int64_t> shape = first.weights.shape;
  shape[0] = columns;
  const Expression rows = load_of(buffer, stage.operands[1].terms[0].type, ir::to_shape(shape));
  return stage.as<ir::Conv>() != nullptr ? rows : program::transposed(rows, {1, 0});
}

/// Replaces steps `producer` and `index` with one, whose last stage is `code` with the halves'
/// values in place of two of its terms, in ascending order.
void join(Editor& editor, int producer, int index, const std::array<Half, 2>& halves,
          Expression code, std::array<TermId, 2> terms) {
  if (halves[0].weights.shape[0] % kGatedWidth != 0) return;
  Step step = editor.step(producer);
  program::Stage& product = step.stages.back();
  const DataType type = product.epilogue.terms[0].type;
  Shape shape = code.shape;
  shape.back() = 2 * shape.back();
  const BufferId sums = editor.add_buffer({Buffer::Kind::internal, type, ir::product(shape)});
  for (const int i : {1, 0}) {
    program::Affine lanes{int64_t{i} * kGatedWidth, std::vector<Dim>(shape.size())};
    lanes.strides.back() = 1;
    const Expression given{code.shape, {{type, program::Load{{sums, std::move(lanes)}}}}};
    code = substituted(code, terms[i], substituted(halves[i].code, 0, given));
  }
  product.epilogue = {
      shape, {product.epilogue.terms[0]}, {{0, {sums, program::Affine::dense(shape)}}}};
  step.stages.push_back({.epilogue = std::move(code)});
  if (!editor.can_run(step)) return;

  program::Stage& anchor = step.stages.end()[-2];
  anchor.operands[1] = interleaved_weights(editor, anchor, halves[0], halves[1]);
  step.after = editor.step(index).after;
  step.origins.clear();
  std::ranges::set_union(editor.step(producer).origins, editor.step(index).origins,
                         std::back_inserter(step.origins));
  editor.remove(producer);
  editor.replace(index, std::move(step));
}

/// A product whose epilogue reads another product of the same input.
void join_siblings(Editor& editor, int producer, int index) {
  const Step& first = editor.step(producer);
  const Step& second = editor.step(index);
  const std::optional<WeightedProduct> a = product_of(editor, first);
  const std::optional<WeightedProduct> b = product_of(editor, second);
  const auto reads_alike = [](const program::Stage& x, const program::Stage& y) {
    return x.anchor == y.anchor && x.operands[0].terms == y.operands[0].terms &&
           x.operands[0].shape == y.operands[0].shape && x.has_wide_operands == y.has_wide_operands;
  };
  if (!a || !b || !std::ranges::equal(first.stages, second.stages, reads_alike) ||
      a->columns != b->columns || a->weights.source.type != b->weights.source.type) {
    return;
  }
  const Expression& code = b->stage->epilogue;
  const std::vector<TermId> loads = private_loads(editor, first, second);
  if (loads.size() != 1 ||
      code.terms[loads[0]].as<program::Load>()->access != a->stage->epilogue.stores[0].access) {
    return;
  }
  join(editor, producer, index,
       {Half{b->weights, {code.shape, {code.terms[0]}}}, half_of(*a, 0, a->columns)}, code,
       {0, loads[0]});
}

/// Elementwise work on the two halves of one product's columns.
void join_halves(Editor& editor, int producer, int index) {
  const std::optional<WeightedProduct> product = product_of(editor, editor.step(producer));
  const std::vector<TermId> loads =
      product ? private_loads(editor, editor.step(producer), editor.step(index))
              : std::vector<TermId>();
  if (loads.size() != 2 || product->columns % 2 != 0) return;
  const int64_t count = product->columns / 2;
  std::array halves = {half_of(*product, 0, count), half_of(*product, count, count)};
  const Expression& work = editor.step(index).stages[0].epilogue;
  if (ir::product(work.shape) != ir::product(halves[0].code.shape)) return;
  const std::optional<Expression> code = program::reshaped(work, halves[0].code.shape);
  const auto loads_half = [&](int i) {
    return code->terms[loads[i]].as<program::Load>()->access == halves[i].code.stores[0].access;
  };
  if (code && !loads_half(0)) std::swap(halves[0], halves[1]);
  if (code && loads_half(0) && loads_half(1))
    join(editor, producer, index, halves, *code, {loads[0], loads[1]});
}

}  // namespace

void merge_gated_products(Editor& editor, int index) {
  for (const BufferId buffer : reads(editor.step(index))) {
    const std::optional<int> producer = editor.writer(buffer);
    if (!producer || *producer == index) continue;
    (editor.step(index).stages[0].anchor ? join_siblings : join_halves)(editor, *producer, index);
  }
}

}  // namespace stoker::cuda
