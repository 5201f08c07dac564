// The primitives that combine many elements into one.

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/primitives.h"

namespace stoker::reference {
namespace {

using ir::Combine;
using ir::Literal;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Floats are combined as doubles, and integers as uint64_t, which wraps as narrower types do.
template <class T>
constexpr DataType kStoredAs = std::is_same_v<T, double> ? DataType::float64 : DataType::uint64;

template <class T>
std::vector<T> widen(const Literal& literal) {
  std::vector<T> values(literal.count());
  convert(literal.bytes.data.get(), literal.type, values.data(), kStoredAs<T>, values.size());
  return values;
}

/// Calls `fill` with the result's elements, all zero, in the type that they are combined in.
template <class T>
Literal computed_as(const Call& call, const auto& fill) {
  std::vector<T> values(call.count());
  fill(values);
  return call.result(
      [&](void* out) { convert(values.data(), kStoredAs<T>, out, call.type, values.size()); });
}

Literal computed(const Call& call, const auto& fill) {
  return is_float(call.type) ? computed_as<double>(call, fill) : computed_as<uint64_t>(call, fill);
}

template <class T>
T identity(Combine combine, DataType type) {
  if (combine == Combine::sum) return 0;
  if (combine == Combine::product) return 1;
  // Casting an infinity saturates to the type's extreme.
  const double extreme = combine == Combine::min ? kInfinity : -kInfinity;
  if (type == DataType::boolean) return extreme > 0 ? 1 : 0;
  return widen<T>(Literal::from_floats(type, {}, std::span(&extreme, 1)))[0];
}

template <class T>
T combined(Combine combine, DataType type, T a, T b) {
  if (combine == Combine::sum) return a + b;
  if (combine == Combine::product) return a * b;
  bool less = a < b;
  if constexpr (std::is_same_v<T, double>) {
    if (std::isnan(a) || std::isnan(b)) return a + b;
  } else if (type != DataType::uint64) {
    less = static_cast<int64_t>(a) < static_cast<int64_t>(b);
  }
  return less == (combine == Combine::min) ? a : b;
}

/// The offsets of a dense tensor's elements along `axes`, or along all the others.
Extents offsets_along(const Extents& shape, const ir::Axes& axes, bool others = false) {
  const Extents strides = dense_strides(shape);
  Extents offsets = {0};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if ((std::ranges::count(axes, axis) > 0) == others) continue;
    Extents finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

/// Replaces each run of elements along `axes` with what `transform` makes of it.
Literal transform_rows(const Call& call, const ir::Axes& axes, const auto& transform) {
  return computed_as<double>(call, [&](std::vector<double>& out) {
    const std::vector<double> x = call.operands[0].floats();
    const Extents along = offsets_along(call.shape, axes);
    std::vector<double> row(along.size());
    for (const int64_t start : offsets_along(call.shape, axes, true)) {
      for (size_t i = 0; i < row.size(); ++i) row[i] = x[start + along[i]];
      transform(row);
      for (size_t i = 0; i < row.size(); ++i) out[start + along[i]] = row[i];
    }
  });
}

void softmax(std::vector<double>& row) {
  double peak = -kInfinity;
  for (const double value : row) peak = std::max(peak, value);
  double total = 0;
  for (double& value : row) total += value = std::exp(value - peak);
  for (double& value : row) value /= total;
}

template <class T>
T dot(const T* a, const T* b, int64_t count) {
  // Four sums, so that the additions don't wait for each other.
  T sums[4] = {};  // NOLINT(modernize-avoid-c-arrays)
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

template <class T>
void add_scaled(T* out, T factor, const T* row, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] += factor * row[i];
}

/// Calls `visit(output pixel, place in the window, input pixel)` wherever the window is on data.
/// Each is a row-major number, and the pixels' numbers include the batch.
void for_each_tap(const Call& call, const ir::Window& window, const Extents& spread,
                  const auto& visit) {
  const Extents& input = call.operands[0].shape;
  const Extents before = ir::evaluate(window.before, call.sizes);
  Extents pixel(call.shape.size() - 1);
  Extents tap(window.size.size());
  int64_t output = 0;
  do {
    int64_t place = 0;
    do {
      int64_t source = pixel[0];
      bool inside = true;
      for (size_t i = 0; i < tap.size(); ++i) {
        const int64_t at =
            pixel[i + 1] * window.stride[i] + tap[i] * window.dilation[i] - before[i];
        inside &= at >= 0 && at % spread[i] == 0 && at / spread[i] < input[i + 1];
        source = source * input[i + 1] + at / spread[i];
      }
      if (inside) visit(output, place, source);
      ++place;
    } while (advance(tap, window.size));
    ++output;
  } while (advance(pixel, call.shape));
}

}  // namespace

Literal compute(const ir::Reduce& op, const Call& call) {
  return computed(call, [&]<class T>(std::vector<T>& out) {
    const std::vector<T> x = widen<T>(call.operands[0]);
    const Extents starts = offsets_along(call.operands[0].shape, op.axes, true);
    const Extents along = offsets_along(call.operands[0].shape, op.axes);
    std::ranges::fill(out, identity<T>(op.combine, call.type));
    for (size_t i = 0; i < out.size(); ++i) {
      for (const int64_t offset : along) {
        out[i] = combined(op.combine, call.type, out[i], x[starts[i] + offset]);
      }
    }
  });
}

Literal compute(const ir::MatMul& /*op*/, const Call& call) {
  return computed(call, [&]<class T>(std::vector<T>& out) {
    const std::vector<T> a = widen<T>(call.operands[0]);
    const std::vector<T> b = widen<T>(call.operands[1]);
    const int64_t height = call.shape[call.shape.size() - 2];
    const int64_t width = call.shape.back();
    const int64_t depth = call.operands[0].shape.back();
    const int64_t batch_stride = call.operands[1].shape.size() > 2 ? depth * width : 0;
    for (int64_t row = 0; row < std::ssize(out) / width; ++row) {
      const T* matrix = b.data() + row / height * batch_stride;
      for (int64_t k = 0; k < depth; ++k) {
        add_scaled(&out[row * width], a[row * depth + k], matrix + k * width, width);
      }
    }
  });
}

Literal compute(const ir::Conv& op, const Call& call) {
  return computed(call, [&]<class T>(std::vector<T>& out) {
    const std::vector<T> x = widen<T>(call.operands[0]);
    const std::vector<T> weights = widen<T>(call.operands[1]);
    const int64_t filters = call.shape.back();
    const int64_t per_group = filters / op.groups;
    const int64_t depth = call.operands[1].shape.back();
    const int64_t taps = count_of(op.window.size, 0, op.window.size.size());
    for_each_tap(call, op.window, op.spread, [&](int64_t pixel, int64_t tap, int64_t source) {
      for (int64_t group = 0; group < op.groups; ++group) {
        const T* channels = x.data() + (source * op.groups + group) * depth;
        for (int64_t filter = group * per_group; filter < (group + 1) * per_group; ++filter) {
          out[pixel * filters + filter] +=
              dot(channels, weights.data() + (filter * taps + tap) * depth, depth);
        }
      }
    });
  });
}

Literal compute(const ir::Pool& op, const Call& call) {
  return computed(call, [&]<class T>(std::vector<T>& out) {
    const std::vector<T> x = widen<T>(call.operands[0]);
    const int64_t channels = call.shape.back();
    std::ranges::fill(out, identity<T>(op.combine, call.type));
    const Extents spread(op.window.size.size(), 1);
    for_each_tap(call, op.window, spread, [&](int64_t pixel, int64_t /*tap*/, int64_t source) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        T& total = out[pixel * channels + channel];
        total = combined(op.combine, call.type, total, x[source * channels + channel]);
      }
    });
  });
}

Literal compute(const ir::Softmax& op, const Call& call) {
  return transform_rows(call, {op.axis}, softmax);
}

Literal compute(const ir::Normalize& op, const Call& call) {
  return transform_rows(call, op.axes, [&](std::vector<double>& row) {
    const auto count = static_cast<double>(row.size());
    if (op.center) {
      double total = 0;
      for (const double value : row) total += value;
      for (double& value : row) value -= total / count;
    }
    const double deviation =
        std::sqrt(dot(row.data(), row.data(), std::ssize(row)) / count + op.epsilon);
    for (double& value : row) value /= deviation;
  });
}

Literal compute(const ir::Attention& op, const Call& call) {
  return computed_as<double>(call, [&](std::vector<double>& out) {
    const std::vector<double> q = call.operands[0].floats();
    const std::vector<double> k = call.operands[1].floats();
    const std::vector<double> v = call.operands[2].floats();
    const std::vector<double> bias =
        call.operands.size() > 3 ? call.operands[3].floats() : std::vector<double>();
    const int64_t keys = call.operands[1].shape[2];
    const int64_t depth = call.operands[1].shape[3];
    const int64_t width = call.shape[3];
    std::vector<double> scores(keys);
    for (int64_t row = 0; row < std::ssize(out) / width; ++row) {
      const int64_t group_size = call.shape[1] / call.operands[1].shape[1];
      const int64_t first_key = row / call.shape[2] / group_size * keys;
      for (int64_t key = 0; key < keys; ++key) {
        scores[key] =
            op.scale * dot(q.data() + row * depth, k.data() + (first_key + key) * depth, depth) +
            (bias.empty() ? 0 : bias[row * keys + key]);
      }
      if (op.zero_masked_rows && std::ranges::count(scores, -kInfinity) == keys) continue;
      softmax(scores);
      for (int64_t key = 0; key < keys; ++key) {
        add_scaled(&out[row * width], scores[key], &v[(first_key + key) * width], width);
      }
    }
  });
}

Literal compute(const ir::PrefixScan& op, const Call& call) {
  return computed(call, [&]<class T>(std::vector<T>& out) {
    out = widen<T>(call.operands[0]);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      if (i % call.shape.back() != 0) out[i] = combined(op.combine, call.type, out[i - 1], out[i]);
    }
  });
}

Literal compute(const ir::Scatter& op, const Call& call) {
  return computed(call, [&]<class T>(std::vector<T>& out) {
    std::ranges::fill(out, identity<T>(op.combine, call.type));
    const std::vector<T> values = widen<T>(call.operands[0]);
    const std::span<const int64_t> places = call.operands[1].as<int64_t>();
    const int64_t width = call.operands[0].shape[1];
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (places[i] < 0 || places[i] >= call.shape[1]) continue;
      T& total = out[i / width * call.shape[1] + places[i]];
      total = combined(op.combine, call.type, total, values[i]);
    }
  });
}

Literal compute(const ir::Recurrence& op, const Call& call) {
  return computed_as<double>(call, [&](std::vector<double>& out) {
    const std::vector<double> inputs = call.operands[0].floats();
    const std::vector<double> weights = call.operands[1].floats();
    const std::vector<double> bias = call.operands[2].floats();
    const std::vector<double> first = call.operands[3].floats();
    const int64_t rows = call.shape[1];
    const int64_t width = call.shape[3];
    const int64_t size = op.states() * width;
    const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
    for (int64_t row = 0; row < call.shape[0] * rows; ++row) {
      const double* last = row < rows ? &first[row * size] : &out[(row - rows) * size];
      double* next = &out[row * size];
      for (int64_t unit = 0; unit < width; ++unit) {
        const auto given = [&](int64_t gate) {
          return inputs[(row * op.gates() + gate) * width + unit];
        };
        const auto own = [&](int64_t gate) {
          const int64_t line = gate * width + unit;
          return dot(&weights[line * width], last, width) + bias[line];
        };
        const auto opened = [&](int64_t gate) { return sigmoid(given(gate) + own(gate)); };
        if (op.has_memory) {
          next[width + unit] =
              opened(2) * last[width + unit] + opened(0) * std::tanh(given(3) + own(3));
          next[unit] = opened(1) * std::tanh(next[width + unit]);
        } else {
          next[unit] = std::lerp(std::tanh(given(2) + opened(1) * own(2)), last[unit], opened(0));
        }
      }
    }
  });
}

}  // namespace stoker::reference
