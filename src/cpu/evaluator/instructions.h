#pragma once

#include "cpu/evaluator/loops.h"
#include "cpu/simd/simd.h"
#include "program/program.h"

namespace stoker::cpu {

/// A program at known sizes.
struct Sized {
  const program::Program& program;
  const ir::Sizes& sizes;
};

/// Gives a matrix for each chunk of an expression's coordinates. A load is an instruction whose
/// home is memory and that does nothing; a store is one whose home is memory and that does.
struct Instruction {
  enum class Code : uint8_t {
    none,
    copy,      ///< Of its operand, which it converts and broadcasts.
    position,  ///< The values of `index`.
    gather,    ///< From its first operand's address, moved by the others as `lookups` say.
    pick,      ///< From its operand's address, at the column offsets of that one's index.
    vector,    ///< simd::map.
    ramp,      ///< simd::ramp.
    scalar,    ///< reference::apply.
  };
  enum class Home : uint8_t {
    scratch,   ///< Register number `place`.
    buffer,    ///< At `index` in buffer number `place`.
    constant,  ///< At `index` from `address`.
    exchange,  ///< The matrix that the anchor gives or takes.
  };
  struct Lookup {
    int64_t stride, extent;
  };

  Code code = Code::none;
  Home home = Home::scratch;
  /// How the values are held, which for 16-bit floats and booleans may be as float32.
  DataType type = DataType::float32;
  /// Whether the values differ from row to row, and from column to column. Work is done only along
  /// the directions in which they do.
  bool by_row = false, by_column = false;
  std::vector<int> operands;
  ir::Function function{};
  simd::Ramp ramp;
  std::vector<Lookup> lookups;
  int place = 0;
  const std::byte* address = nullptr;
  Index index;
};

/// Instructions for `expression`, which exchanges values of type `exchanged` with its anchor. They
/// point into the program's constants and the expression's immediates.
std::vector<Instruction> translate(const Sized& sized, const program::Expression& expression,
                                   const Loops& loops, DataType exchanged);

}  // namespace stoker::cpu
