#include <algorithm>
#include <set>

#include "base/math.h"
#include "cuda/families/attention_problem.h"

namespace stoker::cuda {
namespace {

/// Writes what both kernels need, and returns their template arguments.
std::string describe(KernelWriter& writer, const AttentionProblem& problem, int queries, int keys) {
  writer.alias("Operand", problem.keeps_rest() ? "tfloat32" : problem.arithmetic.operand_name());
  const Dim& groups = problem.stage->operands[1].shape[1];
  writer.constant("kGroupSize",
                  groups == problem.heads ? 1 : problem.heads.value() / groups.value());
  writer.divisor(problem.heads, "heads");
  writer.divisor(ir::ceil_div(problem.queries, queries), "query_tiles");
  return problem.write(writer, keys);
}

constexpr std::string_view kOperandNames = "qkv";

int mma_shared_bytes(const AttentionProblem& problem, int warps, int keys) {
  const auto pitch = [&](int size) {
    return round_up(size * static_cast<int64_t>(size_of(problem.arithmetic.element)), 32) + 16;
  };
  const int64_t key_pitch = pitch(problem.key_size);
  const int64_t stage = keys * (key_pitch + pitch(problem.value_size));
  return static_cast<int>(stage + std::max(stage, 16 * key_pitch * warps));
}

Kernel generate_mma(const Site& site, const AttentionProblem& problem, int warps, int keys) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const std::string functors = describe(writer, problem, 16 * warps, keys);
  writer.constant("kKeepsRest", problem.keeps_rest());
  for (int i = 0; i < 3; ++i) {
    const program::Access& access = *problem.stage->operands[i].plain();
    std::string fields = writer.address(access.buffer, access.index.offset);
    for (int axis = 0; axis < 3; ++axis)
      fields += ", " + writer.integer(access.index.strides[axis]);
    writer.member(fmt::format(
        "DEVICE Heads<{}, Index> {}() const {{ const Params& p = *this; return {{{}}}; }}",
        storage_name(problem.arithmetic.element), kOperandNames[i], fields));
  }
  return writer.finish(
      "attention_mma.cuh", fmt::format("attention_mma<{}>(p)", functors),
      {problem.blocks(16 * warps), 32 * warps, mma_shared_bytes(problem, warps, keys)});
}

/// How many blocks of the Hopper kernel share a multiprocessor, and the stages that each then has.
struct Occupancy {
  Occupancy(const Site& site, const AttentionProblem& problem, int groups, int keys) {
    const int64_t key_slabs = ceil_div(problem.key_size, 64);
    const int64_t value_slabs = ceil_div(problem.value_size, 64);
    const int64_t registers = 32 * value_slabs + (problem.has_row_bias() ? keys : keys / 2) +
                              (problem.is_biased() ? 48 : 40);
    const int64_t fixed = 2 * key_slabs * groups * 64 * 128 + 128;
    const int64_t stage = (key_slabs + value_slabs) * keys * 128;
    const int64_t shared = site.target().shared_bytes + 1024;
    resident = registers > 255
                   ? 0
                   : std::min(512 / (groups * registers), shared / (fixed + 2 * stage + 1024));
    if (resident == 0) return;
    const int64_t rounds = ceil_div(site.typical(problem.blocks(64 * groups)),
                                    resident * site.target().multiprocessors);
    const int64_t loads = std::max<int64_t>(rounds * ceil_div(site.typical(problem.keys), keys), 1);
    stages = std::min<int64_t>({(shared / resident - 1024 - fixed) / stage, loads, 4});
    shared_bytes = fixed + stages * stage;
  }

  int64_t resident, stages = 0, shared_bytes = 0;
};

Kernel generate_wgmma(const Site& site, const AttentionProblem& problem, int groups, int keys) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const std::string functors = describe(writer, problem, 64 * groups, keys);
  const Occupancy occupancy(site, problem, groups, keys);
  const Dim key_tiles = ir::ceil_div(problem.keys, keys);

  writer.constant("kStages", occupancy.stages);
  // Two buffers of queries are enough while the ring reaches less than two rounds ahead.
  writer.integer(min(occupancy.stages, max(key_tiles, 1) + 1), "stages");
  writer.integer(problem.blocks(64 * groups), "items");
  writer.divisor(key_tiles, "key_tiles");
  for (int i = 0; i < 3; ++i) {
    const program::Expression& operand = problem.stage->operands[i];
    const program::Access& access = *operand.plain();
    writer.tensor_map({.address = Address::of(access),
                       .type = problem.arithmetic.element,
                       .extents = {operand.shape.rbegin(), operand.shape.rend()},
                       .strides = {access.index.strides.rbegin() + 1, access.index.strides.rend()},
                       .box = {64, i == 0 ? 64 * groups : keys, 1, 1}},
                      std::string(1, kOperandNames[i]));
  }
  return writer.finish("attention_wgmma.cuh", fmt::format("attention_wgmma<{}>(p)", functors),
                       {.blocks = min(problem.blocks(64 * groups),
                                      occupancy.resident * site.target().multiprocessors),
                        .threads = 128 * groups,
                        .shared_bytes = static_cast<int>(occupancy.shared_bytes),
                        .resident = static_cast<int>(occupancy.resident)});
}

double cost(const Site& site, const AttentionProblem& problem, int queries, int keys) {
  const int64_t tiles = ceil_div(site.typical(problem.keys), keys);
  const int64_t waves =
      ceil_div(site.typical(problem.blocks(queries)), site.target().multiprocessors);
  const int64_t cycles = waves * (queries + 16) * (keys + 16) / 8 + int64_t{4} * keys + 200;
  return static_cast<double>(tiles * cycles);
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
  const Arithmetic arithmetic = Arithmetic::of(settings, operands[0].element);
  // Elsewhere TF32 may be no faster than FMA.
  const bool keeps_rest = operands[0].element == DataType::float32 && settings.target.has_wgmma;
  return (arithmetic.on_tensor_cores || keeps_rest) && suits(operands[0].shape[3]) &&
         suits(operands[2].shape[3]);
}

void offer_attention(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr || stage->as<ir::Attention>() == nullptr) return;
  const std::vector<program::Expression>& operands = stage->operands;
  const AttentionProblem problem(site, *stage);
  if (site.target().has_wgmma && problem.arithmetic.is_half() && !site.settings.is_wide &&
      std::all_of(operands.begin(), operands.begin() + 3, suits_copy_engine)) {
    std::set<int> tiles = {64, 96, 128};
    // A few tiles that just cover the keys waste the least.
    for (const int count : {1, 2, 3}) {
      const int64_t covering = round_up(ceil_div(site.typical(problem.keys), count), 16);
      if (covering <= 256 && (count == 1 || covering > 64))
        tiles.insert(std::max(static_cast<int>(covering), 32));
    }
    for (const int groups : {1, 2, 3, 4}) {
      for (const int keys : tiles) {
        const int64_t resident = Occupancy(site, problem, groups, keys).resident;
        if (resident == 0) continue;
        // Only other warpgroups hide one's latencies, if there is work for them.
        const int64_t blocks =
            ceil_div(site.typical(problem.blocks(64 * groups)), site.target().multiprocessors);
        const auto together =
            static_cast<double>(groups * std::clamp<int64_t>(blocks, 1, resident));
        choices.push_back(
            {fmt::format("wgmma attention {}x{}", 64 * groups, keys),
             cost(site, problem, 64 * groups, keys) * (blocks > 1 ? 0.6 + 1.2 / together : 1),
             [=] { return generate_wgmma(site, problem, groups, keys); }});
      }
    }
    return;
  }
  for (const int warps : {2, 4, 8}) {
    const bool has_room = mma_shared_bytes(problem, warps, 64) <= site.target().shared_bytes;
    for (const int keys : {32, 64}) {
      if (mma_shared_bytes(problem, warps, keys) > site.target().shared_bytes ||
          (keys == 32 && has_room && !problem.keeps_rest()))
        continue;
      choices.push_back({fmt::format("mma attention {}x{}", 16 * warps, keys),
                         cost(site, problem, 16 * warps, keys),
                         [=] { return generate_mma(site, problem, warps, keys); }});
    }
  }
}

}  // namespace stoker::cuda
