#include "cuda/codegen/window.h"

namespace stoker::cuda {

void write_window(KernelWriter& writer, const ir::Window& window,
                  const std::vector<int64_t>& spread, const Shape& input,
                  std::span<const Dim> result) {
  std::string body;
  int64_t taps = 1;
  for (size_t axis = window.size.size(); axis-- > 0;) {
    taps *= window.size[axis];
    const std::string extent = writer.divisor(result[axis + 1]);
    const std::string before = writer.integer(window.before[axis]);
    body += fmt::format(
        "    at[{axis}] = peel(pixel, {extent}) * {stride} + peel(tap, FixedDivisor<int, "
        "{size}>()) * {dilation} - {before};\n",
        fmt::arg("axis", axis + 1), fmt::arg("extent", extent),
        fmt::arg("stride", window.stride[axis]), fmt::arg("size", window.size[axis]),
        fmt::arg("dilation", window.dilation[axis]), fmt::arg("before", before));
    body += fmt::format("    inside &= at[{}] >= 0;\n", axis + 1);
    if (!spread.empty() && spread[axis] > 1) {
      body += fmt::format("    inside &= peel(at[{}], FixedDivisor<Index, {}>()) == 0;\n", axis + 1,
                          spread[axis]);
    }
    body += fmt::format("    inside &= at[{}] < {};\n", axis + 1, writer.integer(input[axis + 1]));
  }
  writer.declare(
      fmt::format("struct Window {{\n"
                  "  static constexpr int kTaps = {taps};\n"
                  "  static DEVICE bool locate(const Params& p, Index pixel, int tap, Index "
                  "channel, Pack<Index, {rank}>& at) {{\n"
                  "    bool inside = true;\n"
                  "{body}"
                  "    at[0] = pixel;\n"
                  "    at[{rank} - 1] = channel;\n"
                  "    return inside;\n"
                  "  }}\n"
                  "}};\n",
                  fmt::arg("taps", taps), fmt::arg("rank", input.size()), fmt::arg("body", body)));
}

void describe_plane(KernelWriter& writer, const ir::Window& window, const Shape& input,
                    const Shape& result) {
  for (const int axis : {0, 1}) {
    const std::string letter = axis == 0 ? "Y" : "X";
    writer.constant("kSize" + letter, window.size[axis]);
    writer.constant("kStride" + letter, window.stride[axis]);
    writer.constant("kDilation" + letter, window.dilation[axis]);
    writer.integer(window.before[axis], axis == 0 ? "before_y" : "before_x");
    writer.integer(input[axis + 1], axis == 0 ? "in_height" : "in_width");
    writer.integer(result[axis + 1], axis == 0 ? "out_height" : "out_width");
  }
}

}  // namespace stoker::cuda
