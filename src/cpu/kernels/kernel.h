#pragma once

#include "cpu/evaluator/evaluator.h"
#include "program/lower.h"

namespace stoker::cpu {

class Weights;

/// What a kernel is made for. Only the team and the weights outlast the kernel's construction.
struct Binding : Sized {
  Team& team;
  Weights& weights;
  /// What products with constant weights round their operands to.
  DataType product_type;

  std::vector<int64_t> extents(const program::Expression& expression) const {
    return ir::evaluate(expression.shape, sizes);
  }
  /// The product of an expression's extents from axis `begin` to just before `end`.
  int64_t count(const program::Expression& expression, size_t begin, size_t end) const {
    return ir::product(std::span(expression.shape).subspan(begin, end - begin)).evaluate(sizes);
  }
};

/// A stage at known sizes, whose result isn't empty. It belongs to one context. Every kernel works
/// a tile at a time: a task reads its operands, computes the anchor into its own scratch, and runs
/// the epilogue while that is in the cache.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run(Team& team) = 0;
  virtual std::string name() const = 0;
};

using Kernels = std::vector<std::unique_ptr<Kernel>>;

/// Which stages the kernels below are for.
program::FusionRules fusion_rules();

/// The kernels that together run a stage.
Kernels make_kernels(const Binding& binding, const program::Stage& stage);

// One for each kind of stage. Those with an anchor compute in float32, except that
// `make_convolution` also takes 8-bit operands.

std::unique_ptr<Kernel> make_map(const Binding& binding, const program::Stage& stage);
std::unique_ptr<Kernel> make_reduction(const Binding& binding, const program::Stage& stage);
std::unique_ptr<Kernel> make_pool(const Binding& binding, const program::Stage& stage);
std::unique_ptr<Kernel> make_attention(const Binding& binding, const program::Stage& stage);
/// A Softmax or Normalize over trailing axes.
std::unique_ptr<Kernel> make_row_function(const Binding& binding, const program::Stage& stage);
std::unique_ptr<Kernel> make_recurrence(const Binding& binding, const program::Stage& stage);
/// Any MatMul.
std::unique_ptr<Kernel> make_product(const Binding& binding, const program::Stage& stage);
/// A Conv without spread, or a MatMul by a matrix, on oneDNN.
std::unique_ptr<Kernel> make_convolution(const Binding& binding, const program::Stage& stage);
/// Null unless the stage is a depthwise Conv with constant weights and a common window.
std::unique_ptr<Kernel> try_depthwise(const Binding& binding, const program::Stage& stage);
/// Null unless the stage is a Conv that Winograd's method makes faster.
std::unique_ptr<Kernel> try_winograd(const Binding& binding, const program::Stage& stage);
/// Null unless the stage is a float32 MatMul by a constant matrix, or a Conv that is faster as one.
std::unique_ptr<Kernel> try_linear(const Binding& binding, const program::Stage& stage);

// These take each type that `has_row_type`.

std::unique_ptr<Kernel> make_top_k(const Binding& binding, const program::Stage& stage);
std::unique_ptr<Kernel> make_suppression(const Binding& binding, const program::Stage& stage);
std::unique_ptr<Kernel> make_prefix_scan(const Binding& binding, const program::Stage& stage);
std::unique_ptr<Kernel> make_scatter(const Binding& binding, const program::Stage& stage);
std::unique_ptr<Kernel> make_integer_reduction(const Binding& binding, const program::Stage& stage);

/// Any anchor on any type, as the reference computes it.
std::unique_ptr<Kernel> make_fallback(const Binding& binding, const program::Stage& stage);

}  // namespace stoker::cpu
