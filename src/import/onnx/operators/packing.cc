#include <bit>

#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

// Codes are the digits of groups, and the groups' bits fill words without gaps. All of that is
// along the last axis of int64 tensors.

struct Code {
  int64_t radix, digits;
  /// Of a group.
  int64_t bits;
};

Code code_of(const Node& n) {
  const int64_t bits = n.integer("bits", 0);
  const int64_t radix = bits >= 1 && bits <= 8 ? 1 << bits : n.integer("radix");
  const int64_t digits = n.integer("group_size", 1);
  if (radix < 2 || radix > 256 || digits < 1) fail("its radix or group size is out of range");
  Dim values = 1;
  for (int64_t i = 0; i < digits; ++i) values = values * radix;  // Throws on overflow.
  return {radix, digits,
          static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values.value() - 1)))};
}

Value powers(Value like, int64_t radix, int64_t count) {
  Shape values{1};
  while (values.size() < count) values.push_back(values.back() * radix);
  return dim_values(like.builder(), values);
}

/// Joins each `count` digits, lowest first, into a number. Missing ones are zero.
Value from_digits(Value x, int64_t radix, int64_t count) {
  const Dim groups = ceil_div(x.dim(-1), count);
  const Value padded = pad_axis(x, -1, 0, groups * count - x.dim(-1), 0.0);
  const Value digits = regroup(padded, x.rank() - 1, x.rank(), {groups, count});
  return squeeze(sum(digits * powers(x, radix, count), {-1}), -1);
}

Value to_digits(Value x, int64_t radix, int64_t count) {
  const Value digits = apply(Function::rem, unsqueeze(x, -1) / powers(x, radix, count), Dim(radix));
  return merge(digits, x.rank() - 1, x.rank() + 1);
}

int64_t bits_in(DataType word) {
  if (word != DataType::uint8 && word != DataType::uint32) fail("words must be uint8 or uint32");
  return 8 * static_cast<int64_t>(size_of(word));
}

Value pack(const Node& n) {
  const auto [radix, digits, bits] = code_of(n);
  const int axis = n.axis(n[0].rank(), -1);
  const DataType word = n.type("output_type", {DataType::uint8}).storage;
  const Value groups = from_digits(as_index(move_axis(n[0], axis, -1)), radix, digits);
  return move_axis(cast(from_digits(to_digits(groups, 2, bits), 2, bits_in(word)), word), -1, axis);
}

Value unpack(const Node& n) {
  const auto [radix, digits, bits] = code_of(n);
  const int axis = n.axis(n[0].rank(), -1);
  const Value stream = to_digits(as_index(move_axis(n[0], axis, -1)), 2, bits_in(n[0].element()));
  const Value codes = to_digits(from_digits(stream, 2, bits), radix, digits);
  return move_axis(cast(slice(codes, -1, 0, extent_of(n[1])), DataType::uint8), -1, axis);
}

constexpr Operator kOperators[] = {
    {"Pack", pack},
    {"Unpack", unpack},
};

}  // namespace

constexpr Family kPacking{"Packed codes", kOperators};

}  // namespace stoker::import::onnx
