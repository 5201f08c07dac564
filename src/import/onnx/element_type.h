#pragma once

#include "import/formulas.h"

namespace stoker::import::onnx {

/// One of ONNX's number formats that no primitive computes in. Each element is held in a byte: an
/// integer as its value, and a float as its bits.
struct Narrow {
  /// How a float format spends its special codes.
  enum class Kind : uint8_t {
    integer,
    ieee,          ///< Infinities and NaNs.
    top_nan,       ///< No infinity; all ones is NaN.
    negative_nan,  ///< No infinity; minus zero is NaN.
    finite,        ///< No special codes.
    power,         ///< An exponent alone; all ones is NaN.
  };
  Kind kind;
  int bits;
  int mantissa_bits = 0, bias = 0;
};

struct ElementType {
  DataType storage;
  const Narrow* narrow = nullptr;
};

/// The type with this number in TensorProto.DataType. Throws if it is not a kind of real number.
ElementType element_type(int64_t number);

/// A tensor with what its bytes mean.
struct Typed {
  Value value;
  const Narrow* narrow = nullptr;

  ElementType type() const { return {value.element(), narrow}; }
};

/// The numbers that a tensor stands for, in a type that primitives compute in.
Value decode(const Typed& tensor);

struct Rounding {
  /// Whether a float beyond the format's range becomes its largest, rather than infinity or NaN.
  bool saturate = true;
  /// How to reach a power of two. Other formats round to nearest even.
  enum class Power : uint8_t { up, down, nearest } power = Power::up;
};

/// ONNX's Cast from a type that primitives compute in.
Typed encode(Value x, ElementType type, const Rounding& rounding = {});

/// The least and greatest value of an integer type.
std::pair<double, double> range_of(ElementType type);

}  // namespace stoker::import::onnx
