#pragma once

#include <variant>
#include <vector>

#include "ir/dim.h"
#include "ir/functions.h"
#include "ir/literal.h"

// The primitives. Each gives one value and lists its attributes by name, which is all that the text
// form, hashing and the engine file need. Axes are never negative. Nothing broadcasts implicitly.

#define STOKER_FIELD_1(a) visit(#a, self.a);
#define STOKER_FIELD_2(a, b) STOKER_FIELD_1(a) STOKER_FIELD_1(b)
#define STOKER_FIELD_3(a, b, c) STOKER_FIELD_2(a, b) STOKER_FIELD_1(c)
#define STOKER_FIELD_4(a, b, c, d) STOKER_FIELD_3(a, b, c) STOKER_FIELD_1(d)
#define STOKER_FIELD_5(a, b, c, d, e) STOKER_FIELD_4(a, b, c, d) STOKER_FIELD_1(e)
#define STOKER_FIELD_PICK(a, b, c, d, e, macro, ...) macro
#define STOKER_RECORD(Name, ...)                                                              \
  static constexpr std::string_view kName = #Name;                                            \
  bool operator==(const Name&) const = default;                                               \
  static void fields([[maybe_unused]] auto& self, [[maybe_unused]] auto&& visit) {            \
    __VA_OPT__(STOKER_FIELD_PICK(__VA_ARGS__, STOKER_FIELD_5, STOKER_FIELD_4, STOKER_FIELD_3, \
                                 STOKER_FIELD_2, STOKER_FIELD_1, )(__VA_ARGS__))              \
  }

namespace stoker::ir {

using Axes = std::vector<int>;

// Sources.

/// The graph's input number `index`.
struct Input {
  int index;
  DataType type;
  Shape shape;
  STOKER_RECORD(Input, index, type, shape)
};

struct Constant {
  Literal value;
  STOKER_RECORD(Constant, value)
};

/// 0, 1, ..., length - 1 as int64.
struct Iota {
  Dim length;
  STOKER_RECORD(Iota, length)
};

/// An int64 scalar that is known once the input shapes are.
struct DimValue {
  Dim value;
  STOKER_RECORD(DimValue, value)
};

// Elementwise.

/// A scalar function over operands of one shape.
struct Map {
  Function function;
  STOKER_RECORD(Map, function)
};

/// Floats round to nearest even, or truncate and saturate to integers with NaN as 0. Integers wrap.
/// Whatever isn't zero is true.
struct Cast {
  DataType type;
  STOKER_RECORD(Cast, type)
};

// Views, which move no data.

struct Reshape {
  Shape shape;
  STOKER_RECORD(Reshape, shape)
};

/// The result's axis i is the operand's axis `order[i]`.
struct Transpose {
  Axes order;
  STOKER_RECORD(Transpose, order)
};

/// Repeats axes of extent 1. The rank stays.
struct Broadcast {
  Shape shape;
  STOKER_RECORD(Broadcast, shape)
};

/// Along each axis, element i is the operand's `starts + i * steps`. Steps may be negative.
struct Slice {
  Shape starts, shape;
  std::vector<int64_t> steps;
  STOKER_RECORD(Slice, starts, shape, steps)
};

// Data movement.

struct Concat {
  int axis;
  STOKER_RECORD(Concat, axis)
};

/// (data, scalar): surrounds the data with the scalar. Amounts are never negative.
struct Pad {
  Shape before, after;
  STOKER_RECORD(Pad, before, after)
};

/// (data, int32 or int64 indices): the indices' axes replace `axis`. Negative indices count from
/// the end. One that is out of range touches no other memory and is reported.
struct Gather {
  int axis;
  STOKER_RECORD(Gather, axis)
};

// Anchors: what a step is built around.

enum class Combine : uint8_t { sum, product, min, max };

/// The reduced axes, in ascending order, stay with extent 1.
struct Reduce {
  Combine combine;
  Axes axes;
  STOKER_RECORD(Reduce, combine, axes)
};

/// [..., M, K] times [K, N], or times [..., K, N] with the same leading axes. The operands
/// have one type, or else are int8 or uint8 times int8, which gives exact sums as int32.
struct MatMul {
  STOKER_RECORD(MatMul)
};

/// A sliding window, with an entry for each spatial axis. An output extent is
/// (input + before + after - (size - 1) * dilation - 1) / stride + 1, rounded down.
struct Window {
  std::vector<int64_t> size, stride, dilation;
  Shape before, after;
  STOKER_RECORD(Window, size, stride, dilation, before, after)
};

/// [N, spatial..., C] with weights [O, window..., C / groups] gives [N, spatial..., O]. The input's
/// elements are first set `spread` apart with zeros between, which makes a transposed convolution.
/// The types are as for MatMul.
struct Conv {
  Window window;
  int64_t groups;
  std::vector<int64_t> spread;
  STOKER_RECORD(Conv, window, groups, spread)
};

/// Combines each window of [N, spatial..., C], leaving out the padding.
struct Pool {
  Combine combine;
  Window window;
  STOKER_RECORD(Pool, combine, window)
};

struct Softmax {
  int axis;
  STOKER_RECORD(Softmax, axis)
};

/// y / sqrt(mean(y * y) + epsilon) over ascending `axes`, where y is x - mean(x) if `center`, else
/// x.
struct Normalize {
  Axes axes;
  double epsilon;
  bool center;
  STOKER_RECORD(Normalize, axes, epsilon, center)
};

/// (q [B, H, M, D], k [B, G, N, D], v [B, G, N, E], optional bias [B, H, M, N]) gives
/// softmax(scale * q k' + bias) v. Each run of H / G heads shares keys and values. A row whose
/// scores are all -inf gives zeros if `zero_masked_rows`, else NaN.
struct Attention {
  double scale;
  bool zero_masked_rows;
  STOKER_RECORD(Attention, scale, zero_masked_rows)
};

/// Along the last axis, combines each element with all before it.
struct PrefixScan {
  Combine combine;
  STOKER_RECORD(PrefixScan, combine)
};

/// The int64 indices of the `count` largest or smallest elements along the last axis, best first.
/// NaN is the largest, and of equal elements the earlier comes first.
struct TopK {
  Dim count;
  bool largest;
  STOKER_RECORD(TopK, count, largest)
};

/// (values [B, M], int64 places [B, M]) gives [B, length]: at each place, the values of its row
/// that name it, combined in order. A place outside [0, length) drops its value.
struct Scatter {
  Combine combine;
  Dim length;
  STOKER_RECORD(Scatter, combine, length)
};

/// Greedy non-maximum suppression. (scores [B, N], boxes [B, N, 4] as two lower and two upper
/// bounds, threshold [B]), all float32, gives the int64 [B, count] indices of the boxes kept, best
/// first, and then -1. A box goes if its score is NaN, or if its intersection over union with a
/// kept one is above the threshold.
struct Suppress {
  Dim count;
  STOKER_RECORD(Suppress, count)
};

/// A recurrent layer with ONNX's default activations and order of gates: an LSTM if `has_memory`,
/// and else a GRU that resets after its product. (the input's share of the gates [T, B, G, H],
/// constant weights [G, H, H] whose last axis meets the hidden state, bias [G, H], first state
/// [B, S, H]), all float32, gives the state after each step, [T, B, S, H]. A state is the hidden
/// one, and then any memory.
struct Recurrence {
  bool has_memory;
  int64_t gates() const { return has_memory ? 4 : 3; }
  int64_t states() const { return has_memory ? 2 : 1; }
  /// Wider layers are quicker as a loop of products, each spread over the whole device.
  static constexpr int64_t kWidest = 512;
  STOKER_RECORD(Recurrence, has_memory)
};

// Control, which the host carries out in the order of the nodes. A graph that has any is cut into
// graphs that have none (see flow/), so no pass or back end meets these. Only Recall has a value.
// What is defined inside a block is seen outside it only through a slot.

/// Gives a symbol the value of an int64 scalar, which must not be negative.
struct Measure {
  int symbol;
  STOKER_RECORD(Measure, symbol)
};

/// A condition that can't be checked at bind: that `left` equals `right`, or is at most that.
struct Require {
  Dim left, right;
  bool exactly;
  std::string reason;
  STOKER_RECORD(Require, left, right, exactly, reason)
};

/// Begins a block that runs `times` times. A branch runs once or never.
struct Repeat {
  Dim times;
  STOKER_RECORD(Repeat, times)
};

/// Leaves the block for good unless `condition` is 0.
struct Break {
  Dim condition;
  STOKER_RECORD(Break, condition)
};

struct End {
  STOKER_RECORD(End)
};

/// Puts its operand in a slot, or joins it along axis 0 to what is there.
struct Assign {
  int slot;
  bool appends;
  STOKER_RECORD(Assign, slot, appends)
};

/// Takes the tensor out of a slot. On the `open` axes, `shape` has symbols that get their values
/// from it, or 0 if the slot is empty.
struct Recall {
  int slot;
  DataType type;
  Shape shape;
  Axes open;
  STOKER_RECORD(Recall, slot, type, shape, open)
};

template <class T>
concept Control = std::is_same_v<T, Measure> || std::is_same_v<T, Require> ||
                  std::is_same_v<T, Repeat> || std::is_same_v<T, Break> || std::is_same_v<T, End> ||
                  std::is_same_v<T, Assign> || std::is_same_v<T, Recall>;

using Op = std::variant<Input, Constant, Iota, DimValue, Map, Cast, Reshape, Transpose, Broadcast,
                        Slice, Concat, Pad, Gather, Reduce, MatMul, Conv, Pool, Softmax, Normalize,
                        Attention, PrefixScan, TopK, Scatter, Suppress, Recurrence, Measure,
                        Require, Repeat, Break, End, Assign, Recall>;

std::string_view name_of(const Op& op);
/// Reshape, Transpose, Broadcast or Slice.
bool is_view(const Op& op);
/// Whether it multiplies each pixel on its own by one matrix.
bool is_matrix_product(const Conv& op);
bool is_control(const Op& op);
/// The symbols that a Measure or Recall gives values to.
std::vector<int> symbols_defined(const Op& op);

}  // namespace stoker::ir
