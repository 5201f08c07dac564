#include "engine/check/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "base/hash.h"

namespace stoker::engine {
namespace {

double fraction(std::mt19937& random) { return static_cast<double>(random()) * 0x1p-32; }

double plausible_value(DataType type, std::mt19937& random) {
  if (is_float(type)) return fraction(random);
  if (type == DataType::uint8) return std::floor(fraction(random) * 256);
  return fraction(random) < 0.8 ? 1 : 0;
}

}  // namespace

Literals plausible_inputs(const ir::Graph& graph, const ir::Sizes& sizes) {
  std::mt19937 random(0);
  Literals inputs;
  for (const ir::Port& port : graph.inputs) {
    const auto& [type, shape] = graph[port.node].type;
    std::vector<double> values(ir::product(shape).evaluate(sizes));
    for (double& value : values) value = plausible_value(type, random);
    inputs.push_back(ir::Literal::from_floats(type, ir::evaluate(shape, sizes), values));
  }
  return inputs;
}

bool has_large_port(const ir::Graph& graph, std::span<const ir::Port> ports,
                    const ir::Sizes& sizes) {
  constexpr int64_t kMostElements = int64_t{1} << 26;
  return std::ranges::any_of(ports, [&](const ir::Port& port) {
    return ir::product(graph[port.node].type.shape).evaluate(sizes) > kMostElements;
  });
}

std::string fingerprint(std::span<const ir::Literal> tensors) {
  std::string text;
  for (const ir::Literal& x : tensors)
    text += fmt::format("{}:{:x};", fmt::join(x.shape, "x"), checksum(x.bytes.span()));
  return text;
}

ir::Literal with_rows(const ir::Literal& x, int64_t rows) {
  const size_t row_bytes = x.bytes.size / x.shape.front();
  const std::shared_ptr<std::byte> data = allocate_bytes(rows * row_bytes);
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* source = x.bytes.data.get() + row % x.shape.front() * row_bytes;
    std::memcpy(data.get() + row * row_bytes, source, row_bytes);
  }
  ir::Literal result{x.type, x.shape, {data, rows * row_bytes}};
  result.shape.front() = rows;
  return result;
}

ir::Literal disturbed(const ir::Literal& x, double error, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<double> values = x.floats();
  // Towards zero, since masks hold the largest float.
  for (double& value : values) value *= 1 - 2 * error * fraction(random);
  return ir::Literal::from_floats(x.type, x.shape, values);
}

double relative_error(const ir::Literal& actual, const ir::Literal& expected) {
  if (actual == expected) return 0;
  const std::vector<double> got = actual.floats();
  const std::vector<double> wanted = expected.floats();
  double wrong = 0;
  double squares = 0;
  double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(wanted[i])) norm += wanted[i] * wanted[i];
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    ++wrong;
    squares += (got[i] - wanted[i]) * (got[i] - wanted[i]);
  }
  if (wrong == 0) return 0;
  if (!is_float(expected.type)) return wrong / static_cast<double>(got.size());
  return std::isnan(squares) ? INFINITY : std::sqrt(squares / norm);
}

}  // namespace stoker::engine
