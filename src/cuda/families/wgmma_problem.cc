#include "cuda/families/wgmma_problem.h"

#include <algorithm>
#include <array>

#include "base/math.h"

namespace stoker::cuda {
namespace {

int64_t element_size(const WeightedProduct& product) {
  return static_cast<int64_t>(size_of(product.arithmetic.element));
}

/// A load as the copy engine would take it.
std::optional<program::Expression> as_box_source(const Site& site, const WeightedProduct& product,
                                                 const program::Term& term) {
  const auto* load = term.as<program::Load>();
  if (load == nullptr || !load->lookups.empty() ||
      site.buffer(load->access).type != product.arithmetic.element)
    return std::nullopt;
  std::optional<program::Expression> input = program::Expression{product.input().shape, {term}};
  if (product.conv == nullptr)
    input = program::reshaped(std::move(*input), {product.rows, product.channels});
  if (!input) return std::nullopt;
  const program::Affine& index = input->plain()->index;
  for (size_t axis = 0; axis < input->shape.size(); ++axis) {
    if (input->shape[axis] != 1 &&
        (index.strides[axis] == 0 || !index.strides[axis].is_at_least(0)))
      return std::nullopt;
  }
  return program::has_aligned_rows(input->shape, index, 16 / element_size(product)) ? input
                                                                                    : std::nullopt;
}

/// The copy engine has 16 bits for all of a window's offsets, and three for a stride.
bool suits_im2col(const ir::Conv& conv) {
  const ir::Window& window = conv.window;
  const size_t rank = window.size.size();
  if ((rank != 2 && rank != 3) || std::ranges::max(conv.spread) > 1) return false;
  const int64_t limit = rank == 2 ? 128 : 16;
  const auto is_small = [&](const Dim& pad) { return !pad.is_constant() || pad.value() < limit; };
  for (size_t axis = 0; axis < rank; ++axis) {
    if (window.stride[axis] > 8 || (window.size[axis] - 1) * window.dilation[axis] >= limit ||
        !is_small(window.before[axis]) || !is_small(window.after[axis])) {
      return false;
    }
  }
  return true;
}

bool stores_vectors(const Site& site, const program::Expression& epilogue) {
  return std::ranges::any_of(epilogue.stores, [&](const program::Store& store) {
    const auto elements = static_cast<int64_t>(16 / size_of(site.buffer(store.access).type));
    return store.access.index.strides.back() != 1 ||
           program::has_aligned_rows(epilogue.shape, store.access.index,
                                     std::min<int64_t>(elements, 8));
  });
}

bool stores_only_bytes(const Site& site, const program::Expression& epilogue) {
  return std::ranges::all_of(epilogue.stores, [&](const program::Store& store) {
    return is_8_bit(site.buffer(store.access).type) &&
           program::has_aligned_rows(epilogue.shape, store.access.index, 16);
  });
}

/// Whether the second of two stages takes the first's results in its epilogue.
bool is_added(const Site& site, std::span<const program::Stage> stages) {
  return std::ranges::any_of(stages[1].epilogue.terms, [&](const program::Term& term) {
    const auto* load = term.as<program::Load>();
    return load != nullptr && load->access.buffer == stages[0].epilogue.stores[0].access.buffer &&
           site.buffer(load->access).kind == program::Buffer::Kind::internal;
  });
}

Weights pack(const WgmmaSource& source, const Feeding& feeding) {
  const int row_bytes = feeding.row_bytes;
  const WeightedProduct& product = source.product;
  const int64_t tap_pitch = source.tap_steps(row_bytes) * row_bytes / element_size(product);
  Weights weights = product.as_rows(round_up(product.columns, int64_t{4} * feeding.width),
                                    product.taps * tap_pitch, tap_pitch);
  weights.interleave_rows = !feeding.is_paired;
  weights.lane_width = feeding.width;
  weights.in_pieces = source.is_in_pieces();
  weights.interleave_depth = source.prologue || weights.in_pieces;
  if (source.is_grouped()) {  // Each group's weights go on the diagonal of its block.
    const int64_t block = source.block_channels();
    const int64_t group = product.channels;
    weights = weights.extended(round_up(product.columns, block));
    weights.rows = weights.shape[0];
    const auto split = [](std::vector<int64_t>& list, std::initializer_list<int64_t> front) {
      list.insert(list.erase(list.begin()), front);
    };
    split(weights.shape, {weights.rows / block, block / group, group});
    split(weights.strides,
          {block * weights.strides[0], group * weights.strides[0], weights.strides[0]});
    split(weights.packed_strides,
          {block * weights.pitch, group * (weights.pitch + 1), weights.pitch});
  }
  return weights;
}

/// Adds a convolution's windows to its input's map. Returns the initialisers of WindowSource's
/// geometry, and of what VolumeSource adds.
std::pair<std::string, std::string> describe_windows(KernelWriter& writer, std::string_view name,
                                                     const WgmmaSource& source,
                                                     const Feeding& feeding, TensorMap& input) {
  const ir::Window& window = source.product.conv->window;
  const int y = source.first_in_plane();
  const int x = y + 1;
  // With a halo the engine visits each padded pixel once, as it would a window of one tap.
  Shape visited = source.product.stage->epilogue.shape;
  if (feeding.halo) visited[y + 1] = feeding.halo->height, visited[x + 1] = feeding.halo->width;
  TensorMap::Windows& windows = input.windows.emplace();
  for (int axis = x; axis >= 0; --axis) {
    windows.lower.push_back(0 - window.before[axis]);
    windows.upper.push_back(feeding.halo && axis >= y
                                ? visited[axis + 1] - window.before[axis] - source.shape[axis + 1]
                                : window.after[axis] -
                                      (window.size[axis] - 1) * window.dilation[axis]);
    windows.steps.push_back(static_cast<int>(window.stride[axis]));
  }
  int count = 0;
  const auto listed = [&](const Shape& divisors, const Shape& integers) {
    std::string text;
    for (const Dim& by : divisors) text += ", " + writer.divisor(by);
    for (const Dim& value : integers)
      text += ", " + writer.integer(value, fmt::format("{}{}", name, count++));
    return text;
  };
  return {
      listed({source.tap_steps(feeding.row_bytes), window.size[x], visited[x + 1], visited[y + 1]},
             {window.stride[x], window.stride[y], window.before[x], window.before[y],
              window.dilation[x], window.dilation[y]}),
      y == 0 ? ""
             : listed({window.size[0], visited[1]},
                      {window.stride[0], window.before[0], window.dilation[0]})};
}

}  // namespace

int lane_width(const Site& site, const program::Expression& epilogue) {
  if (!stores_vectors(site, epilogue)) return 0;
  return stores_only_bytes(site, epilogue) && epilogue.shape.back().is_multiple_of(64) ? 16 : 8;
}

std::optional<WgmmaSource> WgmmaSource::of(const Site& site, const program::Stage& stage) {
  std::optional<WeightedProduct> product = WeightedProduct::of(site, stage);
  if (!product || (product->conv != nullptr && !suits_im2col(*product->conv))) return std::nullopt;
  const Arithmetic& arithmetic = product->arithmetic;
  if (!arithmetic.on_tensor_cores && arithmetic.element != DataType::float32) return std::nullopt;
  const program::Expression& input = product->input();
  const bool is_plain = input.plain() != nullptr;
  const bool may_use_registers = arithmetic.is_half() || !arithmetic.on_tensor_cores;
  if (!is_plain && (product->conv != nullptr || !may_use_registers || product->channels % 8 != 0))
    return std::nullopt;

  for (size_t id = 0; id < input.terms.size(); ++id) {
    const std::optional<program::Expression> boxed = as_box_source(site, *product, input.terms[id]);
    if (!boxed) continue;
    WgmmaSource source{*product, boxed->shape, *boxed->plain()};
    if (source.first_in_plane() > 0) {
      for (auto* list : {&source.product.weights.shape, &source.product.weights.strides})
        std::rotate(list->begin() + 1, list->begin() + 2, list->end() - 1);
    }
    if (!is_plain) source.prologue.emplace(input).terms[id].value = program::Anchored{};
    const bool is_square = source.is_grouped() && product->channels > 1 &&
                           product->channels * product->conv->groups == product->columns;
    if (source.is_grouped() && (!is_square || source.block_channels() == 0)) return std::nullopt;
    return source;
  }
  return std::nullopt;
}

int64_t WgmmaSource::block_channels() const {
  for (const int64_t block : {32, 64, 96, 128}) {
    if (block % product.channels == 0) return block;
  }
  return 0;
}

int64_t WgmmaSource::tap_steps(int row_bytes) const {
  return ceil_div((is_grouped() ? block_channels() : product.channels) * element_size(product),
                  row_bytes);
}

void WgmmaSource::write(KernelWriter& writer, std::string_view name, const Feeding& feeding,
                        int rows, int columns) const {
  const int row_bytes = feeding.row_bytes;
  const DataType type = product.arithmetic.element;
  const int depth = row_bytes / static_cast<int>(element_size(product));
  TensorMap input{.address = Address::of(access),
                  .type = type,
                  .rounds_to_tf32 = type == DataType::float32 && !is_in_pieces(),
                  .extents = {shape.rbegin(), shape.rend()},
                  .strides = {access.index.strides.rbegin() + 1, access.index.strides.rend()},
                  .box = {depth, rows}};
  const auto [plane, volume] = product.conv != nullptr
                                   ? describe_windows(writer, name, *this, feeding, input)
                                   : std::pair<std::string, std::string>();
  const Weights weights = pack(*this, feeding);
  const std::string input_map = writer.tensor_map(std::move(input));
  const int64_t pitch = weights.pitch * (is_in_pieces() ? 3 : 1);
  const std::string weights_map =
      writer.tensor_map({.address = writer.upload(weights),
                         .type = is_in_pieces() ? DataType::bfloat16 : weights.type,
                         .rounds_to_tf32 = type == DataType::float32,
                         .extents = {pitch, weights.rows},
                         .strides = {pitch},
                         .box = {depth, columns}});
  const std::string fields = fmt::format("&{}, &{}{}", input_map, weights_map, plane);
  writer.member(
      fmt::format("DEVICE {} {}_source() const {{ const Params& p = *this; return {{{}}}; }}",
                  !volume.empty()  ? "VolumeSource"
                  : !plane.empty() ? "WindowSource"
                                   : "MatrixSource",
                  name, volume.empty() ? fields : fmt::format("{{{}}}{}", fields, volume)));
}

std::optional<WgmmaProblem> WgmmaProblem::of(const Site& site,
                                             std::span<const program::Stage> stages) {
  if (!site.target().has_wgmma || site.settings.is_wide) return std::nullopt;
  WgmmaProblem problem;

  if (stages.front().as<ir::Reduce>() != nullptr)
    problem.moments_in = &stages.front(), stages = stages.subspan(1);
  if (!stages.empty() && stages.back().as<ir::Reduce>() != nullptr)
    problem.moments_out = &stages.back(), stages = stages.first(stages.size() - 1);
  if (stages.empty() || stages.size() > 2) return std::nullopt;
  problem.epilogue = stages.back().epilogue;
  problem.is_gated = stages.size() == 2 && !stages[1].anchor;
  if (problem.is_gated) stages = stages.first(1);

  int64_t narrowest = 128;
  for (const program::Stage& stage : stages) {
    std::optional<WgmmaSource> source = WgmmaSource::of(site, stage);
    if (!source || site.buffer(source->access).kind == program::Buffer::Kind::internal)
      return std::nullopt;
    if (stages.size() == 2 &&
        (!is_added(site, stages) || source->prologue || source->is_grouped() ||
         stage.operands[0].terms.back().type != stages[0].operands[0].terms.back().type))
      return std::nullopt;
    // Shorter steps pay where whole ones would be mostly padding.
    const int64_t needed = source->tap_steps(32);
    if (needed % 4 != 0 && needed % 4 != 3 && needed < 8 && !source->is_in_pieces())
      narrowest = std::min<int64_t>(narrowest, needed == 1 && !source->prologue ? 32 : 64);
    problem.sources.push_back(std::move(*source));
  }
  const int width = problem.is_gated ? 2 * kGatedWidth : lane_width(site, stages.back().epilogue);
  problem.feeding = {.row_bytes = static_cast<int>(narrowest), .is_paired = width == 0};
  if (width > 0 && !problem.sources[0].is_grouped() && problem.moments_out == nullptr)
    problem.feeding.width = width;

  if (problem.moments_out != nullptr)
    problem.result = handed_term(stages.back(), problem.moments_out->operands[0]);

  // The first of two products only adds to the second's sums.
  if (stages.size() == 2) {
    for (program::Term& term : problem.epilogue.terms) {
      const auto* load = term.as<program::Load>();
      if (load == nullptr || load->access.buffer != stages[0].epilogue.stores[0].access.buffer)
        continue;
      term.value = program::Immediate{ir::Literal::from_floats(term.type, {}, std::array{-0.0})};
    }
  }
  return problem;
}

std::optional<WgmmaProblem> WgmmaProblem::with_halo(int row_bytes) const {
  const WgmmaSource& source = sources[0];
  const int64_t taps = product().taps / source.plane_taps();
  if (sources.size() > 1 || moments_in != nullptr || moments_out != nullptr || taps == 1 ||
      taps > 25 || source.is_grouped() || source.is_in_pieces() || row_bytes > feeding.row_bytes) {
    return std::nullopt;
  }
  const ir::Window& window = product().conv->window;
  const Shape& result = product().stage->epilogue.shape;
  const auto padded = [&](int axis) {
    return max(source.shape[axis + 1] + max(window.before[axis], window.after[axis]),
               result[axis + 1]);
  };
  const int y = source.first_in_plane();
  const int x = y + 1;
  if (window.stride[y] != 1 || window.stride[x] != 1 || !padded(x).is_constant())
    return std::nullopt;
  const int64_t width = padded(x).value();
  WgmmaProblem problem = *this;
  problem.feeding.row_bytes = row_bytes;
  problem.feeding.halo = {width, padded(y),
                          (window.size[y] - 1) * window.dilation[y] * width +
                              (window.size[x] - 1) * window.dilation[x]};
  return problem;
}

FetchedRegisters fetched_registers(const Site& site, const program::Expression& epilogue, int width,
                                   int blocks) {
  FetchedRegisters registers;
  for (const program::Term& term : epilogue.terms) {
    const auto* load = term.as<program::Load>();
    if (load == nullptr || load->access.index.strides.back() == 0) continue;
    const program::Buffer& buffer = site.buffer(load->access);
    if (buffer.kind == program::Buffer::Kind::internal) continue;
    const bool is_per_row =
        std::ranges::count(load->access.index.strides, Dim(0)) + 1 < epilogue.shape.size();
    (buffer.kind == program::Buffer::Kind::constant ? registers.weights : registers.inputs) +=
        width / 4 * static_cast<int>(size_of(buffer.type)) * (is_per_row ? 2 * blocks : 1);
  }
  return registers;
}

int64_t WgmmaProblem::weight_bytes() const {
  return sources[0].is_in_pieces() ? 3 * feeding.row_bytes / 2 : step_taps() * feeding.row_bytes;
}

Dim WgmmaProblem::rows() const {
  if (!feeding.halo) return product().rows;
  const Dim planes = ir::product({epilogue.shape.begin(), epilogue.shape.end() - 3});
  return planes * feeding.halo->height * feeding.halo->width;
}

int64_t WgmmaProblem::steps() const {
  int64_t total = 0;
  for (const WgmmaSource& source : sources) total += source.steps(feeding);
  return total;
}

}  // namespace stoker::cuda
