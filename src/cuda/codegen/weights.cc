#include "cuda/codegen/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

namespace stoker::cuda {
namespace {

/// Where an element goes if four lanes, which take `run` elements in turn, are to get `width`
/// adjacent ones each.
int64_t interleaved(int64_t i, int64_t width, int64_t run) {
  return i - i % (4 * width) + (i % width / run * 4 + i / width % 4) * run + i % run;
}

Bytes cut_into_blocks(const Bytes& matrix, int64_t rows, int64_t block_rows) {
  const int64_t words = static_cast<int64_t>(matrix.size) / rows / 8;
  const std::shared_ptr<std::byte> blocks = allocate_bytes(matrix.size);
  copy_strided(matrix.data.get(),
               std::array<int64_t, 4>{rows / block_rows, words / 2, block_rows, 2},
               std::array<int64_t, 4>{block_rows * words, 2, words, 1}, 8, blocks.get());
  return {blocks, matrix.size};
}

/// Every piece has its float's sign, and is zero only if that is, so that an infinity times the
/// pieces is still an infinity. One that would be zero is too small to matter.
Bytes cut_into_pieces(const Bytes& floats) {
  constexpr size_t kRun = 32;
  const std::span values(reinterpret_cast<const float*>(floats.data.get()), floats.size / 4);
  const std::shared_ptr<std::byte> bytes = allocate_bytes(6 * values.size());
  auto* pieces = reinterpret_cast<uint16_t*>(bytes.get());
  for (size_t run = 0; run < values.size(); run += kRun) {
    for (size_t i = 0; i < kRun; ++i) {
      float rest = values[run + i];
      for (size_t piece = 0; piece < 3; ++piece) {
        const auto bits = std::bit_cast<uint32_t>(rest != 0 ? rest : values[run + i] * 0x1p-40F);
        pieces[3 * run + piece * kRun + i] = bits >> 16;
        rest -= std::bit_cast<float>(std::bit_cast<uint32_t>(rest) & 0xFFFF0000);
      }
    }
  }
  return {bytes, 6 * values.size()};
}

int64_t count_of(const std::vector<int64_t>& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

}  // namespace

Weights Weights::whole(const ir::Literal& source) {
  const int64_t count = source.count();
  return {.source = source,
          .shape = {count},
          .strides = {1},
          .type = source.type,
          .packed_strides = {1},
          .pitch = count};
}

std::optional<Weights> Weights::of(const program::Program& program,
                                   const program::Expression& operand) {
  const program::Access* access = operand.plain();
  if (access == nullptr) return std::nullopt;
  const program::Buffer& buffer = program.buffers[access->buffer];
  if (buffer.kind != program::Buffer::Kind::constant || !ir::is_static(operand.shape) ||
      !ir::is_static(access->index.strides) || !access->index.offset.is_constant() ||
      ir::product(operand.shape) == 0) {
    return std::nullopt;
  }
  return Weights{.source = buffer.value,
                 .offset = access->index.offset.value(),
                 .shape = ir::evaluate(operand.shape),
                 .strides = ir::evaluate(access->index.strides)};
}

Weights Weights::extended(int64_t extent) const {
  if (extent == shape[0]) return *this;
  const Bytes view = dense();
  const size_t bytes = view.size / shape[0] * extent;
  const std::shared_ptr<std::byte> longer = allocate_bytes(bytes);
  std::fill(std::ranges::copy(view.span(), longer.get()).out, longer.get() + bytes, std::byte{});
  Weights result = *this;
  result.shape[0] = extent;
  result.source = {source.type, result.shape, {longer, bytes}};
  result.offset = 0;
  result.strides = ir::evaluate(program::Affine::dense(ir::to_shape(result.shape)).strides);
  return result;
}

std::string Weights::layout_key() const {
  return fmt::format("{} {} [{}] [{}] {} [{}] {} {} {} {} {} {} {}", name_of(source.type), offset,
                     fmt::join(shape, ","), fmt::join(strides, ","), name_of(type),
                     fmt::join(packed_strides, ","), rows, pitch, interleave_rows, interleave_depth,
                     lane_width, in_pieces, block_rows);
}

Bytes Weights::dense() const {
  const size_t size = size_of(source.type);
  const size_t bytes = count_of(shape) * size;
  bool is_dense = true;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    is_dense = is_dense && (shape[axis] == 1 || strides[axis] == stride);
  }
  if (is_dense) return source.bytes.slice(offset * size, bytes);
  const std::shared_ptr<std::byte> result = allocate_bytes(bytes);
  copy_strided(source.bytes.data.get() + offset * size, shape, strides, size, result.get());
  return {result, bytes};
}

Bytes Weights::pack() const {
  if (shape == std::vector{source.count()} && strides[0] == 1 && type == source.type &&
      pitch == shape[0])
    return source.bytes;
  const Bytes view = dense();
  const size_t size = size_of(type);
  const size_t bytes = rows * pitch * size;
  const std::shared_ptr<std::byte> packed = allocate_bytes(bytes);
  std::memset(packed.get(), 0, bytes);

  // The last axis stays contiguous, so its runs are converted whole.
  const int64_t length = shape.back();
  std::vector<std::byte> run(length * size);
  for (int64_t index = 0; index < count_of(shape) / length; ++index) {
    int64_t place = 0;
    int64_t rest = index;
    for (size_t axis = shape.size() - 1; axis-- > 0; rest /= shape[axis]) {
      place += rest % shape[axis] * packed_strides[axis];
    }
    const int64_t row = interleave_rows ? interleaved(place / pitch, lane_width, 2) : place / pitch;
    std::byte* to = packed.get() + row * pitch * size;
    const std::byte* from = view.data.get() + index * length * size_of(source.type);
    convert(from, source.type, interleave_depth ? run.data() : to + place % pitch * size, type,
            length);
    for (int64_t i = 0; interleave_depth && i < length; ++i) {
      std::memcpy(to + interleaved(place % pitch + i, size == 1 ? 16 : 8, size == 1 ? 4 : 2) * size,
                  &run[i * size], size);
    }
  }
  if (block_rows > 0) return cut_into_blocks({packed, bytes}, rows, block_rows);
  return in_pieces ? cut_into_pieces({packed, bytes}) : Bytes{packed, bytes};
}

}  // namespace stoker::cuda
