#include "base/types.h"

#include <array>

namespace stoker {

size_t size_of(DataType type) {
  return visit_type(type, [](auto zero) { return sizeof(zero); });
}

std::string_view name_of(DataType type) {
  static constexpr std::array kNames = {"float32", "float16", "bfloat16", "float64", "int8",
                                        "int16",   "int32",   "int64",    "uint8",   "uint16",
                                        "uint32",  "uint64",  "bool"};
  return kNames.at(static_cast<size_t>(type));
}

std::string_view name_of(Precision precision) {
  static constexpr std::array kNames = {"fp32", "tf32", "fp16", "bf16", "int8"};
  return kNames.at(static_cast<size_t>(precision));
}

}  // namespace stoker
