#pragma once

#include "cpu/evaluator/instructions.h"
#include "cpu/team.h"

namespace stoker::cpu {

/// Runs an expression at known sizes over tiles of its coordinates. It interprets each instruction
/// for a chunk that fits the first-level cache, so dispatch costs little and memory is crossed
/// once.
class Evaluator {
 public:
  /// An operand gives its values as `exchanged`, and an epilogue takes its anchor's as that.
  Evaluator(const Sized& sized, const program::Expression& expression, Order order,
            DataType exchanged = DataType::float32);

  int64_t rows() const { return loops_.rows(); }
  int64_t columns() const { return loops_.columns(); }
  int64_t count() const { return rows() * columns(); }

  /// Runs over `tile`. An operand fills `exchange`; an epilogue finds its anchor's values there.
  void run(Worker& worker, const Tile& tile, const Matrix& exchange) const;
  /// The same over consecutive elements.
  void run(Worker& worker, const Range& elements, const void* exchange) const;

  /// An operand's values, with dense rows that don't overlap: where they are in memory if they are
  /// laid out so, and else in `spare`, which is dense and large enough.
  Matrix read(Worker& worker, const Tile& tile, const Matrix& spare) const;
  /// The same, with no gaps between the rows either.
  Matrix read_dense(Worker& worker, const Tile& tile, const Matrix& spare) const;
  const float* read(Worker& worker, const Range& elements, const Matrix& spare) const;

  /// Where an anchor should put its values for `tile`: in the epilogue's one store if that has
  /// dense rows, since stores that miss the cache cost least among multiplications, and else in
  /// `spare`.
  Matrix destination(const Worker& worker, const Tile& tile, const Matrix& spare) const;

 private:
  void run_chunk(Worker& worker, const Tile& chunk, const Matrix& exchange) const;
  std::optional<Matrix> in_place(const Instruction& access, const Worker& worker, const Tile& tile,
                                 const Matrix& shape) const;
  Matrix in_memory(const Instruction& instruction, const Worker& worker, const Tile& tile) const;

  Loops loops_;
  DataType exchanged_;
  size_t stores_;
  std::vector<Instruction> instructions_;
  /// Keeps alive the immediates, which the instructions point to.
  std::vector<Bytes> immediates_;
  int registers_ = 0;
  int64_t chunk_, chunk_columns_;
  /// Whether it only copies dense rows from memory.
  bool is_plain_;
};

}  // namespace stoker::cpu
