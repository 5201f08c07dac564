#include "cpu/kernels/onednn.h"

#include <dnnl.hpp>
#include <mutex>

#include "base/error.h"
#include "base/files.h"

namespace stoker::cpu {
namespace {

using Layout = dnnl::memory::desc;
using Extents = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

constexpr auto kSingle = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// Version 3 gives a primitive's arguments directly; version 2 wraps them in a descriptor.
template <class Primitive, class... Arguments>
typename Primitive::primitive_desc describe(const Arguments&... arguments) {
  dnnl::primitive_attr attributes;
  // With a scratchpad for each worker, they can all run one primitive.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), arguments..., attributes};
#else
  return {typename Primitive::desc(arguments...), attributes, engine()};
#endif
}

dnnl::memory::data_type onednn_type(DataType type) {
  using enum dnnl::memory::data_type;
  switch (type) {
    case DataType::bfloat16: return bf16;
    case DataType::int8: return s8;
    case DataType::uint8: return u8;
    case DataType::int32: return s32;
    default: return kSingle;
  }
}

bool has_instructions(dnnl::cpu_isa set) {
  const auto needed = static_cast<unsigned>(set);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

Extents with_axes(Extents first, const Geometry& geometry, int64_t Axis::* field) {
  for (const Axis& axis : geometry.axes) first.push_back(axis.*field);
  return first;
}

/// oneDNN lists the channels just before the spatial axes, wherever memory has them.
Layout channels_last(const Extents& extents, const Geometry& geometry,
                     dnnl::memory::data_type type) {
  const size_t channel = extents.size() - geometry.axes.size() - 1;
  Extents strides(extents.size(), 1);
  int64_t stride = extents[channel];
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (axis == channel) continue;
    strides[axis] = stride;
    stride *= extents[axis];
  }
  return {extents, type, strides};
}

Layout image_layout(const Geometry& g, int64_t channels, int64_t Axis::* extent,
                    dnnl::memory::data_type type) {
  const Extents extents = with_axes({g.images, channels}, g, extent);
  return channels_last(extents, g, type);
}

Extents weight_extents(const Geometry& g) {
  if (g.axes.empty()) return {g.channels, g.features};
  if (g.groups == 1) return with_axes({g.features, g.channels}, g, &Axis::size);
  return with_axes({g.groups, g.features / g.groups, g.channels / g.groups}, g, &Axis::size);
}

Layout unpacked_weights(const Geometry& geometry) {
  return channels_last(weight_extents(geometry), geometry, kSingle);
}

Layout bias_layout(const Geometry& g) {
  if (!g.has_bias) return {};
  return g.axes.empty() ? Layout({1, g.features}, kSingle, Tag::ab)
                        : Layout({g.features}, kSingle, Tag::a);
}

dnnl::primitive_desc describe_kernel(const Geometry& g) {
  const Layout input = image_layout(g, g.channels, &Axis::input, onednn_type(g.type));
  const Layout output = image_layout(g, g.features, &Axis::output, onednn_type(g.sum_type()));
  const Layout weights(weight_extents(g), onednn_type(is_8_bit(g.type) ? DataType::int8 : g.type),
                       Tag::any);
  const Layout bias = bias_layout(g);
  if (g.axes.empty()) return describe<dnnl::matmul>(input, weights, bias, output);

  Extents gaps;
  Extents after;
  for (const Axis& axis : g.axes) {
    gaps.push_back(axis.dilation - 1);
    after.push_back(std::max<int64_t>(axis.span() - axis.before - axis.input, 0));
  }
  return describe<dnnl::convolution_forward>(
      dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, input, weights, bias,
      output, with_axes({}, g, &Axis::stride), gaps, with_axes({}, g, &Axis::before), after);
}

/// Runs `body`, and turns oneDNN's exceptions into ours.
auto guarded(std::string_view task, const auto& body) {
  try {
    return body();
  } catch (const dnnl::error& error) {
    const bool memory = error.status == dnnl_out_of_memory;
    fail("oneDNN failed to {}: {}.", task, memory ? "out of memory" : error.what());
  }
}

}  // namespace

struct PackedWeights::State {
  std::mutex mutex;
  std::vector<std::pair<Layout, std::shared_ptr<std::byte>>> copies;
};

PackedWeights::PackedWeights() : state_(std::make_unique<State>()) {}
PackedWeights::~PackedWeights() = default;
void PackedWeights::clear() { state_->copies.clear(); }

struct Convolver::State {
  /// One worker's handles, which each run points at its data.
  struct Call {
    dnnl::stream stream;
    std::unordered_map<int, dnnl::memory> arguments;
  };

  Call make_call() const {
    const auto unbound = [](const Layout& layout) {
      return dnnl::memory(layout, engine(), DNNL_MEMORY_NONE);
    };
    Call call{dnnl::stream(engine()),
              {{DNNL_ARG_SRC, unbound(description.src_desc(0))},
               {DNNL_ARG_WEIGHTS, unbound(description.weights_desc(0))},

               {DNNL_ARG_DST, unbound(description.dst_desc(0))},
               {DNNL_ARG_SCRATCHPAD, unbound(description.scratchpad_desc())}}};
    if (const Layout bias = description.weights_desc(1); !bias.is_zero()) {
      call.arguments[DNNL_ARG_BIAS] = unbound(bias);
    }
    return call;
  }

  dnnl::primitive_desc description;
  dnnl::primitive primitive;
  Layout unpacked, packed;
  size_t scratchpad_bytes;
  std::vector<Call> calls;
};

Convolver::Convolver(const Geometry& geometry, int workers)
    : state_(guarded("prepare a kernel", [&] {
        const dnnl::primitive_desc description = describe_kernel(geometry);
        return std::make_unique<State>(
            State{description, dnnl::primitive(description), unpacked_weights(geometry),
                  description.weights_desc(0), description.scratchpad_desc().get_size(),
                  std::vector<State::Call>(workers)});
      })) {}

Convolver::~Convolver() = default;

std::string Convolver::name() const { return state_->description.impl_info_str(); }

const void* Convolver::pack(PackedWeights& weights,
                            const std::function<const float*()>& read) const {
  const std::lock_guard lock(weights.state_->mutex);
  auto& copies = weights.state_->copies;
  for (const auto& [layout, bytes] : copies) {
    if (layout == state_->packed) return bytes.get();
  }
  auto bytes = allocate_bytes(state_->packed.get_size());
  guarded("pack weights", [&] {
    dnnl::memory from(state_->unpacked, engine(), const_cast<float*>(read()));
    dnnl::memory to(state_->packed, engine(), bytes.get());
    dnnl::stream stream(engine());
    dnnl::reorder(from, to).execute(stream, from, to);
  });
  return copies.emplace_back(state_->packed, std::move(bytes)).second.get();
}

void Convolver::run(Worker& worker, const void* input, const void* packed, const float* bias,
                    void* output) const {
  guarded("run a kernel", [&] {
    State::Call& call = state_->calls[worker.number];
    if (!call.stream) call = state_->make_call();
    call.arguments[DNNL_ARG_SRC].set_data_handle(const_cast<void*>(input));
    call.arguments[DNNL_ARG_WEIGHTS].set_data_handle(const_cast<void*>(packed));
    if (bias != nullptr) call.arguments[DNNL_ARG_BIAS].set_data_handle(const_cast<float*>(bias));
    call.arguments[DNNL_ARG_DST].set_data_handle(output);
    call.arguments[DNNL_ARG_SCRATCHPAD].set_data_handle(
        worker.temporary.reserve(state_->scratchpad_bytes));
    state_->primitive.execute(call.stream, call.arguments);
  });
}

void multiply(const Matrix& a, const Matrix& b, const Matrix& out, float scale) {
  if (a.columns == 0) return fill(out, 0);
  const bool by_rows = b.column_stride == 1 && b.row_stride >= b.columns;
  guarded("multiply matrices", [&] {
    dnnl::error::wrap_c_api(
        dnnl_sgemm('N', by_rows ? 'N' : 'T', out.rows, out.columns, a.columns, scale, a.row(0),
                   a.row_stride, b.row(0), by_rows ? b.row_stride : b.column_stride, 0, out.row(0),
                   out.row_stride),
        "sgemm refused them");
  });
}

bool has_fast_bfloat16() { return has_instructions(dnnl::cpu_isa::avx512_core_bf16); }

bool has_exact_bytes() {
  return has_instructions(dnnl::cpu_isa::avx512_core_vnni) ||
         dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx2_vnni;
}

}  // namespace stoker::cpu
