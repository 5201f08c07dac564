#include <algorithm>
#include <array>

#include "cuda/families/product.h"
#include "cuda/merges/merges.h"
#include "cuda/merges/norm_weights.h"

// The moments are plain sums of x and x * x. Their cancellation in 32 bits is far below the
// rounding that x has had on being stored in 16, however large its mean.

namespace stoker::cuda {
namespace {

using ir::Function;
using program::Buffer;
using program::BufferId;
using program::Expression;
using program::Stage;
using program::Step;
using program::TermId;

/// The columns that one pair of moments covers: a quad's share of a row.
constexpr int64_t kPartColumns = 32;

/// Adds 32-bit arithmetic to an expression.
struct Formula {
  Expression code;

  TermId apply(Function function, std::vector<TermId> operands) {
    return code.add({DataType::float32, program::Apply{function, std::move(operands)}});
  }
  TermId number(double value) {
    return code.add({DataType::float32, program::Immediate{ir::Literal::from_floats(
                                            DataType::float32, {}, std::array{value})}});
  }
  TermId load(BufferId buffer, int64_t offset, int64_t column_stride) {
    program::Affine index{offset, std::vector<Dim>(code.shape.size())};
    index.strides.back() = column_stride;
    return code.add({DataType::float32, program::Load{{buffer, std::move(index)}}});
  }
};

/// The values of a term that loads a constant which varies only along a row.
std::optional<std::vector<float>> row_constant(const program::Program& program,
                                               const Expression& code, TermId id) {
  const auto* load = code.terms[id].as<program::Load>();
  if (load == nullptr || !load->lookups.empty()) return std::nullopt;
  const program::Affine& index = load->access.index;
  if (std::ranges::count(index.strides, Dim(0)) + 1 != index.strides.size() ||
      index.strides.back() == 0)
    return std::nullopt;
  const program::Load row{{load->access.buffer, {index.offset, {index.strides.back()}}}};
  const std::optional<Weights> weights =
      Weights::of(program, {{code.shape.back()}, {{code.terms[id].type, row}}});
  if (!weights) return std::nullopt;
  std::vector<float> values(weights->shape[0]);
  convert(weights->dense().data.get(), weights->source.type, values.data(), DataType::float32,
          values.size());
  return values;
}

class NormFolder {
 public:
  NormFolder(Editor& editor, const Stage& norm)
      : editor_(editor),
        norm_(norm),
        op_(*norm.as<ir::Normalize>()),
        columns_(norm.epilogue.shape.back().value()),
        scale_(columns_, 1),
        shift_(columns_, 0) {}

  /// Whether the norm's epilogue is only a scale and a shift for each column.
  bool read_epilogue() {
    const Expression& code = norm_.epilogue;
    TermId value = 0;
    for (TermId id = 1; id < code.terms.size(); ++id) {
      if (code.terms[id].as<program::Load>() != nullptr) continue;
      const auto* apply = code.terms[id].as<program::Apply>();
      if (apply == nullptr ||
          (apply->function != Function::add && apply->function != Function::mul) ||
          std::ranges::count(apply->operands, value) != 1) {
        return false;
      }
      const auto other =
          row_constant(editor_.program(), code, apply->operands[0] + apply->operands[1] - value);
      if (!other) return false;
      for (int64_t k = 0; k < columns_; ++k) {
        const bool scales = apply->function == Function::mul;
        scale_[k] *= scales ? (*other)[k] : 1;
        shift_[k] = scales ? shift_[k] * (*other)[k] : shift_[k] + (*other)[k];
      }
      value = id;
    }
    return code.stores[0].term == value;
  }

  Step rewrite_producer(Step step) {
    const Shape& shape = norm_.epilogue.shape;
    partial_ = {ir::product({shape.begin(), shape.end() - 1}), columns_ / kPartColumns, 2};
    parts_ = editor_.add_buffer({Buffer::Kind::scratch, DataType::float32, ir::product(partial_)});
    moments_ = editor_.add_buffer({Buffer::Kind::internal, DataType::float32, partial_[0] * 2});
    step.stages.push_back(
        sum_into(norm_.operands[0], {static_cast<int>(shape.size()) - 1}, parts_, partial_));
    return step;
  }

  /// The step with each use of the norm's result replaced, if they are all of its rows in order.
  std::optional<Step> rewrite_reader(Step step, int norm_index) {
    if (step.stages.size() != 1) return std::nullopt;
    Stage& stage = step.stages[0];
    const std::optional<WeightedProduct> product = WeightedProduct::of(editor_.site(step), stage);
    if (!product) return std::nullopt;
    const auto loaded = [&](const Expression& load) {
      return editor_.producer(load) == norm_index ? program::reshaped(norm_.operands[0], load.shape)
                                                  : std::nullopt;
    };
    for (auto id = static_cast<TermId>(stage.epilogue.terms.size()); id-- > 0;) {
      const auto* load = stage.epilogue.terms[id].as<program::Load>();
      const auto x = load != nullptr && load->lookups.empty()
                         ? loaded({stage.epilogue.shape, {stage.epilogue.terms[id]}})
                         : std::nullopt;
      if (x) stage.epilogue = substituted(stage.epilogue, id, normalized(*x));
    }
    if (const auto x = product->conv == nullptr ? loaded(stage.operands[0]) : std::nullopt) {
      stage.operands[0] = *x;
      fold_into_weights(stage, *product);
    }
    step.stages.insert(step.stages.begin(), sum_into(load_of(parts_, DataType::float32, partial_),
                                                     {1}, moments_, {partial_[0], 1, 2}));
    const bool still_reads =
        std::ranges::count(reads(step), norm_.epilogue.stores[0].access.buffer) > 0;
    return still_reads || !editor_.can_run(step) ? std::nullopt : std::optional(std::move(step));
  }

 private:
  TermId mean(Formula& f, int moment) const {
    return f.apply(Function::mul,
                   {f.load(moments_, moment, 0), f.number(1.0 / static_cast<double>(columns_))});
  }

  TermId inverse_deviation(Formula& f) const {
    TermId variance = mean(f, 1);
    if (op_.center) {
      const TermId center = mean(f, 0);
      variance =
          f.apply(Function::relu,
                  {f.apply(Function::sub, {variance, f.apply(Function::mul, {center, center})})});
    }
    return f.apply(Function::rsqrt, {f.apply(Function::add, {variance, f.number(op_.epsilon)})});
  }

  BufferId add_constant(const Bytes& floats) {
    const auto count = static_cast<int64_t>(floats.size / sizeof(float));
    return editor_.add_buffer({.kind = Buffer::Kind::constant,
                               .type = DataType::float32,
                               .count = count,
                               .value = {DataType::float32, {count}, floats}});
  }

  /// Combines `value` with a constant for each column, unless they all leave it as it is.
  TermId with_row(Formula& f, TermId value, Function function, const std::vector<float>& row) {
    if (std::ranges::count(row, function == Function::mul ? 1.0F : 0.0F) == row.size())
      return value;
    const std::shared_ptr<std::byte> floats = allocate_bytes(row.size() * sizeof(float));
    std::ranges::copy(row, reinterpret_cast<float*>(floats.get()));
    return f.apply(function,
                   {value, f.load(add_constant({floats, row.size() * sizeof(float)}), 0, 1)});
  }

  Expression normalized(Expression x) {
    Formula f{std::move(x)};
    const TermId centered = op_.center ? f.apply(Function::sub, {0, mean(f, 0)}) : 0;
    const TermId unit = f.apply(Function::mul, {centered, inverse_deviation(f)});
    with_row(f, with_row(f, unit, Function::mul, scale_), Function::add, shift_);
    return std::move(f.code);
  }

  /// Weights that sum to zero along the depth ignore a row's mean, so only its deviation is left.
  void fold_into_weights(Stage& stage, const WeightedProduct& product) {
    const auto [values, bias] = NormWeights::of(product.weights, scale_, shift_, op_.center);
    Expression& weights = stage.operands[1];
    const DataType type = weights.terms[0].type;
    const BufferId buffer = add_constant(values);
    weights = stage.as<ir::Conv>() != nullptr
                  ? load_of(buffer, type, weights.shape)
                  : program::transposed(load_of(buffer, type, {product.columns, columns_}), {1, 0});

    Formula f{{stage.epilogue.shape, {stage.epilogue.terms[0]}}};
    with_row(f, f.apply(Function::mul, {0, inverse_deviation(f)}), Function::add, bias);
    stage.epilogue = substituted(stage.epilogue, 0, f.code);
  }

  Editor& editor_;
  const Stage& norm_;
  ir::Normalize op_;
  int64_t columns_;
  std::vector<float> scale_, shift_;
  Shape partial_;
  BufferId parts_ = -1, moments_ = -1;
};

}  // namespace

void fold_norm(Editor& editor, int index) {
  const Step norm = editor.step(index);
  const Stage& stage = norm.stages[0];
  const auto* op = stage.as<ir::Normalize>();
  if (op == nullptr || op->axes[0] + 1 != stage.epilogue.shape.size() ||
      stage.epilogue.stores.size() != 1)
    return;
  const Dim& columns = stage.epilogue.shape.back();
  const std::optional<int> producer = editor.producer(stage.operands[0]);
  const BufferId result = stage.epilogue.stores[0].access.buffer;
  const std::vector<Buffer>& buffers = editor.program().buffers;
  if (!producer || !columns.is_constant() || !columns.is_multiple_of(kPartColumns) ||
      buffers[result].kind != Buffer::Kind::scratch ||
      !is_half(buffers[stage.operands[0].plain()->buffer].type) ||
      !WeightedProduct::of(editor.site(editor.step(*producer)),
                           editor.step(*producer).stages.back())) {
    return;
  }

  NormFolder folder(editor, stage);
  if (!folder.read_epilogue()) return;
  std::vector<std::pair<int, Step>> rewritten = {
      {*producer, folder.rewrite_producer(editor.step(*producer))}};
  if (!editor.can_run(rewritten[0].second)) return;
  for (const int reader : std::vector(editor.readers(result))) {
    std::optional<Step> step = folder.rewrite_reader(editor.step(reader), index);
    if (!step) return;
    step->origins.insert(step->origins.end(), norm.origins.begin(), norm.origins.end());
    rewritten.emplace_back(reader, std::move(*step));
  }
  for (auto& [place, step] : rewritten) editor.replace(place, std::move(step));
  editor.remove(index);
}

}  // namespace stoker::cuda
