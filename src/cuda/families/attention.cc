#include <algorithm>

#include "base/math.h"
#include "cuda/families/product.h"

namespace stoker::cuda {
namespace {

struct Problem {
  const program::Stage* stage;
  Arithmetic arithmetic;
  Dim heads, queries, keys;
  int key_size, value_size;

  bool is_biased() const { return stage->operands.size() == 4; }
  Dim blocks(int tile) const {
    return stage->epilogue.shape[0] * heads * ir::ceil_div(queries, tile);
  }
};

/// Writes what both kernels need, and returns their template arguments.
std::string describe(KernelWriter& writer, const Problem& problem, int queries, int keys) {
  const ir::Attention& attention = *problem.stage->as<ir::Attention>();
  writer.alias("Operand", problem.arithmetic.operand_name());
  writer.constant("kKeys", keys);
  writer.constant("kKeySize", problem.key_size);
  writer.constant("kValueSize", problem.value_size);
  writer.constant("kScale", fmt::format("float({})", attention.scale));
  writer.constant("kZeroesMaskedRows", attention.zero_masked_rows);
  writer.integer(problem.queries, "queries");
  writer.integer(problem.keys, "keys");
  writer.divisor(problem.heads, "heads");
  writer.divisor(ir::ceil_div(problem.queries, queries), "query_tiles");
  if (problem.is_biased())
    write_functor(writer, "Bias", {problem.stage->operands[3], {1, 1, 1, 1}, 2});
  write_functor(writer, "Out", {problem.stage->epilogue, {1, 1, 1, 1}, 2});
  return problem.is_biased() ? "Bias, Out" : "None, Out";
}

constexpr std::string_view kOperandNames = "qkv";

int mma_shared_bytes(const Problem& problem, int warps, int keys) {
  const int64_t key_pitch = 2 * round_up(problem.key_size, 16) + 16;
  const int64_t stage = keys * (key_pitch + 2 * round_up(problem.value_size, 64) + 16);
  return static_cast<int>(stage + std::max(stage, 16 * key_pitch * warps));
}

Kernel generate_mma(const Site& site, const Problem& problem, int warps, int keys) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const std::string functors = describe(writer, problem, 16 * warps, keys);
  for (int i = 0; i < 3; ++i) {
    const program::Access& access = *problem.stage->operands[i].plain();
    std::string fields = writer.address(access.buffer, access.index.offset);
    for (int axis = 0; axis < 3; ++axis)
      fields += ", " + writer.integer(access.index.strides[axis]);
    writer.member(
        fmt::format("DEVICE Heads<Index> {}() const {{ const Params& p = *this; return {{{}}}; }}",
                    kOperandNames[i], fields));
  }
  return writer.finish(
      "attention_mma.cuh", fmt::format("attention_mma<{}>(p)", functors),
      {problem.blocks(16 * warps), 32 * warps, mma_shared_bytes(problem, warps, keys)});
}

Kernel generate_wgmma(const Site& site, const Problem& problem, int groups, int keys) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const std::string functors = describe(writer, problem, 64 * groups, keys);
  const int64_t key_slabs = ceil_div(problem.key_size, 64);
  const int64_t value_slabs = ceil_div(problem.value_size, 64);
  const int64_t tiles = ceil_div(site.typical(problem.keys), keys);
  const int64_t stages = tiles == 1 && problem.keys.is_constant()
                             ? 1
                             : std::clamp<int64_t>(192 / keys, 2, std::max<int64_t>(tiles, 2));
  writer.constant("kStages", stages);
  for (int i = 0; i < 3; ++i) {
    const program::Expression& operand = problem.stage->operands[i];
    const program::Access& access = *operand.plain();
    writer.tensor_map({.address = {Address::Space::buffer, access.buffer, access.index.offset},
                       .type = problem.arithmetic.element,
                       .extents = {operand.shape.rbegin(), operand.shape.rend()},
                       .strides = {access.index.strides.rbegin() + 1, access.index.strides.rend()},
                       .box = {64, i == 0 ? 64 * groups : keys, 1, 1}},
                      std::string(1, kOperandNames[i]));
  }
  const int64_t bytes =
      128 * (key_slabs * 64 * groups + stages * (key_slabs + value_slabs) * keys) + 128;
  const int64_t registers = 32 * value_slabs + keys * (problem.is_biased() ? 4 : 3) / 4 + 36;
  return writer.finish(
      "attention_wgmma.cuh", fmt::format("attention_wgmma<{}>(p)", functors),
      {.blocks = problem.blocks(64 * groups),
       .threads = 128 * groups,
       .shared_bytes = static_cast<int>(bytes),
       .resident = static_cast<int>(std::max<int64_t>(512 / (groups * registers), 1))});
}

double cost(const Site& site, const Problem& problem, int queries, int keys) {
  const int64_t tiles = ceil_div(site.typical(problem.keys), keys);
  const int64_t waves =
      ceil_div(site.typical(problem.blocks(queries)), site.target().multiprocessors);
  return static_cast<double>(tiles * (waves * (queries + 16) * (keys + 16) / 8 + 4 * keys + 200));
}

/// The copy engine takes no empty axis, and no stride that isn't positive.
bool suits_copy_engine(const program::Expression& operand) {
  for (size_t axis = 0; axis < 4; ++axis) {
    const Dim& stride = operand.plain()->index.strides[axis];
    if (operand.shape[axis] == 0 ||
        (operand.shape[axis] != 1 && (stride == 0 || !stride.is_at_least(0))))
      return false;
  }
  return true;
}

}  // namespace

bool can_fuse_attention(const Settings& settings, std::span<const ir::Type> operands) {
  const auto suits = [](const Dim& size) {
    return size.is_constant() && size.is_multiple_of(8) && size.value() > 0 && size.value() <= 128;
  };
  return Arithmetic::of(settings, operands[0].element).is_half() && suits(operands[0].shape[3]) &&
         suits(operands[2].shape[3]);
}

void offer_attention(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr || stage->as<ir::Attention>() == nullptr) return;
  const std::vector<program::Expression>& operands = stage->operands;
  const Problem problem{stage,
                        Arithmetic::of(site.settings, operands[0].terms.back().type),
                        operands[0].shape[1],
                        operands[0].shape[2],
                        operands[1].shape[2],
                        static_cast<int>(operands[0].shape[3].value()),
                        static_cast<int>(operands[2].shape[3].value())};
  if (site.target().has_wgmma && !site.settings.is_wide &&
      std::all_of(operands.begin(), operands.begin() + 3, suits_copy_engine)) {
    std::vector<int> tiles = {64, 128};
    // One or two tiles that just cover the keys waste the least.
    for (const int count : {1, 2}) {
      const auto covering =
          static_cast<int>(round_up(ceil_div(site.typical(problem.keys), count), 32));
      const int most =
          problem.is_biased() || std::max(problem.key_size, problem.value_size) > 64 ? 128 : 256;
      if (covering > 0 && covering <= most && std::ranges::count(tiles, covering) == 0)
        tiles.push_back(covering);
    }
    for (const int groups : {1, 2}) {
      for (const int keys : tiles) {
        choices.push_back({fmt::format("wgmma attention {}x{}", 64 * groups, keys),
                           cost(site, problem, 64 * groups, keys),
                           [=] { return generate_wgmma(site, problem, groups, keys); }});
      }
    }
    return;
  }
  for (const int warps : {2, 4, 8}) {
    const int keys = mma_shared_bytes(problem, warps, 64) <= site.target().shared_bytes ? 64 : 32;
    choices.push_back({fmt::format("mma attention {}x{}", 16 * warps, keys),
                       cost(site, problem, 16 * warps, keys),
                       [=] { return generate_mma(site, problem, warps, keys); }});
  }
}

}  // namespace stoker::cuda
