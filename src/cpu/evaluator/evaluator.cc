#include "cpu/evaluator/evaluator.h"

#include <array>
#include <cstring>

#include "cpu/simd/simd.h"
#include "reference/apply.h"

namespace stoker::cpu {
namespace {

using Code = Instruction::Code;
using Home = Instruction::Home;

constexpr int64_t kChunk = 2048;
constexpr int64_t kUnlimited = int64_t{1} << 40;
constexpr int64_t kTransposedColumns = 64;
/// A cache line more than the widest chunk needs, so that registers fall in different cache sets.
constexpr size_t kRegisterBytes = kChunk * sizeof(int64_t) + 64;

/// `value`, which has zero strides where it doesn't vary, in the shape of `like`.
Matrix spread(Matrix value, const Matrix& like) {
  value.rows = like.rows;
  value.columns = like.columns;
  return value;
}

void write_positions(const Matrix& out, int64_t first, const Index& index) {
  for (int64_t row = 0; row < out.rows; ++row) {
    for (int64_t column = 0; column < out.columns; ++column) {
      out.row<int64_t>(row)[column] =
          first + row * index.row_stride() + column * index.column_stride();
    }
  }
}

void gather(const Instruction& instruction, const Matrix* values, const Matrix& out,
            Worker& worker) {
  const Matrix& base = values[instruction.operands.front()];
  const std::span indices = std::span(instruction.operands).subspan(1);
  const auto size = static_cast<int64_t>(size_of(out.type));
  // Where only the row decides the indices, a whole row is one copy.
  const bool by_column =
      std::ranges::any_of(indices, [&](int index) { return values[index].column_stride != 0; });
  const int64_t run = by_column ? 1 : out.columns;
  for (int64_t row = 0; row < out.rows; ++row) {
    for (int64_t column = 0; column < out.columns; column += run) {
      int64_t offset = row * base.row_stride + column * base.column_stride;
      bool valid = true;
      for (size_t i = 0; i < indices.size(); ++i) {
        const auto [stride, extent] = instruction.lookups[i];
        const Matrix& from = values[indices[i]];
        const int64_t index = from.row<int64_t>(row)[column * from.column_stride];
        if (index >= -extent && index < extent) {
          offset += (index < 0 ? index + extent : index) * stride;
        } else {
          valid = false;
          if (!worker.bad_index) worker.bad_index = {index, extent};
        }
      }
      std::byte* target = out.data + (row * out.row_stride + column) * size;
      if (!valid) {
        std::memset(target, 0, run * size);
      } else if (run == 1 || base.column_stride == 1) {
        std::memcpy(target, base.data + offset * size, run * size);
      } else {
        copy({base.data + offset * size, out.type, 1, run, 0, base.column_stride},
             Matrix::dense(target, 1, run, out.type));
      }
    }
  }
}

void pick(const Matrix& base, const int64_t* offsets, const Matrix& out) {
  visit_type(out.type, [&]<class T>(T) {
    for (int64_t row = 0; row < out.rows; ++row) {
      const T* from = base.row<T>(row);
      std::transform(offsets, offsets + out.columns, out.row<T>(row),
                     [from](int64_t offset) { return from[offset]; });
    }
  });
}

/// The arithmetic that integer products' sums need, without the reference's detour through int64.
/// Returns whether it is that.
bool combine_words(ir::Function function, std::span<const void* const> arrays, const Matrix& out) {
  const auto sweep = [&](auto formula) {
    const auto* a = static_cast<const uint32_t*>(arrays[0]);
    const auto* b = static_cast<const uint32_t*>(arrays[1]);
    auto* results = out.row<uint32_t>(0);
    const int64_t count = out.rows * out.columns;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) results[i] = formula(a[i], b[i]);
    return true;
  };
  if (out.type != DataType::int32) return false;
  switch (function) {
    case ir::Function::add: return sweep(std::plus{});
    case ir::Function::sub: return sweep(std::minus{});
    case ir::Function::mul: return sweep(std::multiplies{});
    default: return false;
  }
}

void call(const Instruction& instruction, const Matrix* values, const Matrix& out) {
  std::array<Matrix, simd::kMostOperands> operands;
  std::array<const void*, simd::kMostOperands> arrays{};
  const size_t count = instruction.operands.size();
  for (size_t i = 0; i < count; ++i) {
    operands[i] = values[instruction.operands[i]];
    arrays[i] = operands[i].data;
  }
  if (instruction.code == Code::vector) {
    return simd::map(instruction.function, {operands.data(), count}, out);
  }
  if (combine_words(instruction.function, arrays, out)) return;
  reference::apply(instruction.function, operands.front().type, {arrays.data(), count}, out.data,
                   out.rows * out.columns);
}

}  // namespace

Evaluator::Evaluator(const Sized& sized, const program::Expression& expression, Order order,
                     DataType exchanged)
    : loops_(expression, sized.sizes, order),
      exchanged_(exchanged),
      stores_(expression.stores.size()),
      instructions_(translate(sized, expression, loops_, exchanged)) {
  for (const program::Term& term : expression.terms) {
    if (const auto* immediate = term.as<program::Immediate>()) {
      immediates_.push_back(immediate->value.bytes);
    }
  }
  for (const Instruction& instruction : instructions_) {
    if (instruction.home == Home::scratch) registers_ = std::max(registers_, instruction.place + 1);
  }
  const bool square = loops_.transposes() && loops_.run_from(0) * kTransposedColumns >= kChunk / 2;
  // A single pass has nothing to keep in the cache.
  chunk_ = registers_ == 0 && stores_ <= 1 && !loops_.transposes() ? kUnlimited : kChunk;
  chunk_columns_ = square ? kTransposedColumns : chunk_;
  const Instruction& first = instructions_.front();
  is_plain_ = expression.plain() != nullptr && instructions_.size() == 2 &&
              first.type == exchanged && first.index.column_stride() == 1;
}

void Evaluator::run(Worker& worker, const Tile& tile, const Matrix& exchange) const {
  if (tile.columns.count == 0) return;
  const Split pieces(tile.columns.count, chunk_columns_);
  const int64_t most_rows = chunk_ / pieces[0].count;
  for (int64_t done = 0; done < tile.rows.count;) {
    const int64_t row = tile.rows.begin + done;
    const int64_t rows = std::min({tile.rows.count - done, loops_.run_from(row), most_rows});
    for (int64_t i = 0; i < pieces.count; ++i) {
      const Range piece = pieces[i];
      run_chunk(worker, {{row, rows}, {tile.columns.begin + piece.begin, piece.count}},
                exchange.part({{done, rows}, piece}));
    }
    done += rows;
  }
}

void Evaluator::run(Worker& worker, const Range& elements, const void* exchange) const {
  const Matrix all = Matrix::dense(exchange, 1, elements.count, exchanged_);
  for (int64_t done = 0; done < elements.count;) {
    const int64_t left = elements.count - done;
    const int64_t row = (elements.begin + done) / columns();
    const int64_t column = (elements.begin + done) % columns();
    const int64_t width = std::min(left, columns() - column);
    const int64_t height = width == columns() ? left / width : 1;
    run(worker, {{row, height}, {column, width}},
        Matrix::dense(all.at(0, done), height, width, exchanged_));
    done += height * width;
  }
}

Matrix Evaluator::read(Worker& worker, const Tile& tile, const Matrix& spare) const {
  const Matrix staged = Matrix::dense(spare.data, tile.rows.count, tile.columns.count, exchanged_);
  if (is_plain_) {
    if (const auto place = in_place(instructions_.front(), worker, tile, staged)) return *place;
  }
  run(worker, tile, staged);
  return staged;
}

Matrix Evaluator::read_dense(Worker& worker, const Tile& tile, const Matrix& spare) const {
  const Matrix values = read(worker, tile, spare);
  if (values.is_dense()) return values;
  const Matrix staged = Matrix::dense(spare.data, values.rows, values.columns, exchanged_);
  copy(values, staged);
  return staged;
}

const float* Evaluator::read(Worker& worker, const Range& elements, const Matrix& spare) const {
  if (elements.count > 0 && elements.begin % columns() + elements.count <= columns()) {
    const Tile tile{{elements.begin / columns(), 1}, {elements.begin % columns(), elements.count}};
    return read(worker, tile, spare).row(0);
  }
  run(worker, elements, spare.data);
  return spare.row(0);
}

Matrix Evaluator::destination(const Worker& worker, const Tile& tile, const Matrix& spare) const {
  const Matrix staged = Matrix::dense(spare.data, tile.rows.count, tile.columns.count, exchanged_);
  const Instruction& store = instructions_.back();
  if (stores_ != 1 || store.type != exchanged_ || store.index.column_stride() != 1) return staged;
  return in_place(store, worker, tile, staged).value_or(staged);
}

/// The tile's memory, if its rows are evenly spaced and don't overlap.
std::optional<Matrix> Evaluator::in_place(const Instruction& access, const Worker& worker,
                                          const Tile& tile, const Matrix& shape) const {
  if (shape.rows == 0 || shape.rows > loops_.run_from(tile.rows.begin)) return std::nullopt;
  Matrix place = spread(in_memory(access, worker, tile), shape);
  if (place.rows == 1) place.row_stride = place.columns;
  return place.row_stride >= place.columns ? std::optional(place) : std::nullopt;
}

Matrix Evaluator::in_memory(const Instruction& instruction, const Worker& worker,
                            const Tile& tile) const {
  const std::byte* base =
      instruction.home == Home::buffer ? worker.addresses[instruction.place] : instruction.address;
  Matrix matrix{const_cast<std::byte*>(base), instruction.type, 0, 0, 0, 0};
  const Index& index = instruction.index;
  if (index.strides.empty()) return matrix;
  matrix.data += loops_.offset(index, tile.rows.begin, tile.columns.begin) *
                 static_cast<int64_t>(size_of(matrix.type));
  matrix.row_stride = index.row_stride();
  matrix.column_stride = index.column_stride();
  return matrix;
}

void Evaluator::run_chunk(Worker& worker, const Tile& chunk, const Matrix& exchange) const {
  const size_t register_bytes = registers_ * kRegisterBytes;
  std::byte* file =
      worker.temporary.reserve(register_bytes + instructions_.size() * sizeof(Matrix));
  auto* values = reinterpret_cast<Matrix*>(file + register_bytes);

  for (size_t i = 0; i < instructions_.size(); ++i) {
    const Instruction& instruction = instructions_[i];
    const int64_t rows = instruction.by_row ? chunk.rows.count : 1;
    const int64_t columns = instruction.by_column ? chunk.columns.count : 1;
    Matrix& out = values[i];
    if (instruction.home == Home::scratch) {
      out = {file + instruction.place * kRegisterBytes, instruction.type};
      out.row_stride = instruction.by_row ? columns : 0;
      out.column_stride = instruction.by_column ? 1 : 0;
    } else {
      out = instruction.home == Home::exchange ? exchange : in_memory(instruction, worker, chunk);
    }
    out.rows = rows;
    out.columns = columns;

    switch (instruction.code) {
      case Code::none: break;
      case Code::copy: copy(spread(values[instruction.operands.front()], out), out); break;
      case Code::position:
        write_positions(out,
                        loops_.offset(instruction.index, chunk.rows.begin, chunk.columns.begin),
                        instruction.index);
        break;
      case Code::gather: gather(instruction, values, out, worker); break;
      case Code::pick: {
        const int base = instruction.operands.front();
        pick(values[base], &instructions_[base].index.column_offsets[chunk.columns.begin], out);
        break;
      }
      case Code::ramp:
        simd::ramp(instruction.ramp, values[instruction.operands.front()], out);
        break;
      case Code::vector:
      case Code::scalar: call(instruction, values, out); break;
    }
  }
}

}  // namespace stoker::cpu
