#include "cuda/codegen/writer.h"

#include <utility>

namespace stoker::cuda {
namespace {

/// Steps that move more than this are long enough not to mind a drained multiprocessor.
constexpr double kStreamingBytes = 16e6;

}  // namespace

std::string_view storage_name(DataType type) {
  return type == DataType::boolean ? "bool" : name_of(type);
}
std::string_view value_name(DataType type) {
  return storage_name(is_half(type) ? DataType::float32 : type);
}

void KernelWriter::declare(const std::string& text) {
  if (declared_.insert(text).second) declarations_ += text + "\n";
}

std::string KernelWriter::integer(const Dim& value, std::string name) {
  const bool is_baked = sizes_ == Sizes::baked && value.is_constant();
  if (name.empty()) {
    if (is_baked || value == 0 || value == 1) return fmt::format("Index({})", value.value());
    name = fmt::format("n{}", names_++);
  }
  if (is_baked) {
    member(fmt::format("static constexpr Index {} = {};", name, value.value()));
  } else {
    integers_ += fmt::format("  Index {};\n", name);
    kernel_.integers.push_back(value);
  }
  return "p." + name;
}

std::string KernelWriter::divisor(const Dim& value, std::string name) {
  if (name.empty()) name = fmt::format("q{}", names_++);
  if (sizes_ == Sizes::baked && value.is_constant()) {
    member(fmt::format("FixedDivisor<Index, {}> {};", std::max<int64_t>(value.value(), 1), name));
  } else {
    divisors_ +=
        fmt::format("  {} {};\n", site_.settings.is_wide ? "WideDivisor" : "Divisor", name);
    kernel_.divisors.push_back(value);
  }
  return "p." + name;
}

std::string KernelWriter::address(program::BufferId buffer, const Dim& offset, std::string name) {
  if (name.empty()) name = fmt::format("a{}", names_++);
  const program::Buffer& described = site_.program.buffers[buffer];
  addresses_ += fmt::format("  {}* {};\n", storage_name(described.type), name);
  const bool is_constant = described.kind == program::Buffer::Kind::constant;
  kernel_.addresses.push_back(is_constant ? upload(Weights::whole(described.value))
                                          : Address{Address::Space::buffer, buffer});
  kernel_.addresses.back().offset = offset;
  return "p." + name;
}

std::string KernelWriter::tensor_map(TensorMap map, std::string name) {
  if (name.empty()) name = fmt::format("m{}", names_++);
  if (map.address.space == Address::Space::buffer) {
    const program::Buffer& buffer = site_.program.buffers[map.address.index];
    if (buffer.kind == program::Buffer::Kind::constant) {
      map.address = {Address::Space::weights, upload(Weights::whole(buffer.value)).index,
                     map.address.offset};
    }
  }
  maps_ += fmt::format("  TensorMap {};\n", name);
  kernel_.maps.push_back(std::move(map));
  return "p." + name;
}

Address KernelWriter::upload(Weights weights) {
  kernel_.weights.push_back(std::move(weights));
  return {Address::Space::weights, static_cast<int>(kernel_.weights.size() - 1)};
}

void KernelWriter::weights(Weights weights, const std::string& name) {
  addresses_ += fmt::format("  const {}* {};\n", storage_name(weights.type), name);
  kernel_.addresses.push_back(upload(std::move(weights)));
}

std::optional<std::string> KernelWriter::staged(const program::Access& access, int64_t bytes) {
  if (!staged_end_) return std::nullopt;
  const std::string offset = integer(std::exchange(*staged_end_, *staged_end_ + bytes));
  const std::string start = address(access.buffer, access.index.offset);
  staging_ += fmt::format(" copy({}, {}, {});", offset, start, integer(bytes));
  return fmt::format("reinterpret_cast<const {}*>(shared_memory + {})",
                     storage_name(site_.buffer(access).type), offset);
}

Kernel KernelWriter::finish(std::string_view header, std::string_view call,
                            const Kernel::Grid& grid) {
  constant("kThreads", grid.threads);
  if (staged_end_)
    member("DEVICE void stage_weights(auto copy) const { const Params& p = *this;" + staging_ +
           " }");

  kernel_.is_wide = site_.settings.is_wide;
  kernel_.grid = grid;
  kernel_.prefers_cache =
      grid.shared_bytes == 0 &&
      program::work_of(site_.program, site_.step, site_.program.typical).bytes > kStreamingBytes;
  kernel_.source = fmt::format(
      "#include \"{header}\"\n\n"
      "using Index = {index};\n\n"
      "struct Params {{\n"
      "  using Index = ::Index;\n"
      "{maps}"
      "  uint64* stamp;\n"
      "  int* status;\n"
      "  const char* ahead;\n"
      "  int ahead_bytes, ahead_slice, step, backwards;\n"
      "{arguments}{members}}};\n\n"
      "{declarations}"
      "extern \"C\" __global__ void __launch_bounds__({threads}, {resident}) step(const "
      "{qualifier}Params p) {{\n"
      "  {call};\n"
      "}}\n",
      fmt::arg("header", header), fmt::arg("index", kernel_.is_wide ? "int64" : "int"),
      fmt::arg("maps", maps_), fmt::arg("arguments", addresses_ + integers_ + divisors_),
      fmt::arg("members", members_), fmt::arg("declarations", declarations_),
      fmt::arg("threads", grid.threads), fmt::arg("resident", grid.resident),
      fmt::arg("qualifier", site_.target().architecture >= 70 ? "__grid_constant__ " : ""),
      fmt::arg("call", call));
  return std::move(kernel_);
}

}  // namespace stoker::cuda
